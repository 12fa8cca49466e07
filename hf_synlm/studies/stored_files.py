"""The files that a run folder stores beside its results: checkpoints, surprisals and tables."""

import hashlib
import json
from collections.abc import Mapping
from pathlib import PurePosixPath

from hf_synlm.io.errors import error_at
from hf_synlm.io.output_folder import Digests, OutputFolder
from hf_synlm.io.writing import append_durably, replace_file

# Files of these kinds are only for people to read, so they can go under another name.
_FOR_PEOPLE = (".csv", ".md")
_LINE_START = '{"name": '  # how each line of the manifest begins


class StoredFiles(OutputFolder):
    """A run folder's stored files. Unlike its tables and report, they arrive a few at a time.

    The manifest lists the digest of each file that hf_synlm wrote, so that no user's file is
    replaced. A run can have tens of thousands, so it has a line for each and grows by appending.
    A file's last line counts. It lists every content that the file may have.
    """

    manifest_name = ".stored.jsonl"

    def read_manifest(self) -> Digests:
        """Return the files that the manifest lists. A kill can leave its last line short."""
        digests: Digests = {}
        lines = self.manifest.read_text("utf-8", "replace").split("\n")
        # What follows the last line break is nothing, or the start of a line that was cut short.
        if _LINE_START.startswith(lines[-1]) or lines[-1].startswith(_LINE_START):
            lines.pop()
        for number, line in enumerate(lines, 1):
            # A crash of the machine can leave zero bytes where an appended line should be.
            if "\0" in line or not line.strip():
                continue
            try:
                entry = json.loads(line)
                digests[entry["name"]] = entry["digests"]
            except (ValueError, KeyError, TypeError) as error:
                cause = "this file was not written by hf_synlm; move it"
                raise error_at(self.manifest, number, cause) from error
        return digests

    def manifest_text(self, digests: Digests) -> str:
        """Return a line of the manifest for each of `digests`."""
        entries = [{"name": name, "digests": digests[name]} for name in sorted(digests)]
        return "".join(json.dumps(entry) + "\n" for entry in entries)

    def name_instead_of(self, name: str) -> str:
        """Return a free name for a CSV or Markdown file whose `name` is taken. Refuse others."""
        if PurePosixPath(name).suffix in _FOR_PEOPLE:
            return super().name_instead_of(name)
        cause = "the run needs this name, but hf_synlm did not write this file or it has changed"
        raise error_at(self.path / name, None, f"{cause}; move it, or choose another --out")

    def add(self, files: Mapping[str, bytes]) -> None:
        """Store files. Only a file of ours is replaced.

        Call `tidy` once before, so that nothing is appended to a line that a kill cut short.

        Args:
            files: Each file's content, by its path in the run folder.

        Raises:
            InputError: A file of the user's has a name that the run needs.
        """
        contents: dict[str, bytes] = {}
        new: Digests = {}
        old_or_new: Digests = {}
        # A checkpoint's config goes last, since it says that the rest is there.
        for usual_name in sorted(files, key=lambda name: name.endswith("/config.json")):
            digest = hashlib.sha256(files[usual_name]).hexdigest()
            name = self.place_for(usual_name, digest)  # another name, if the user has that one
            contents[name] = files[usual_name]
            new[name] = [digest]
            # An older release kept no digests. Its files have None, which allows any content.
            earlier = self.digests.get(name, [])
            old_or_new[name] = None if earlier is None else sorted({*earlier, digest})
        if not contents:
            return
        # If this is cut short, each file is the old one or the new, and the manifest knows both.
        append_durably(self.manifest, self.manifest_text(old_or_new))
        for name, content in contents.items():
            replace_file(self.path / name, content)
        self.digests |= new  # `tidy` will drop the old digests from the manifest

    def tidy(self) -> None:
        """Rewrite the manifest in order, so that it does not depend on which job ended first."""
        if self.digests or self.manifest.exists():
            replace_file(self.manifest, self.manifest_text(self.digests))
