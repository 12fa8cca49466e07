"""Running `python -m hf_synlm` does the same as running `synlm`."""

from hf_synlm.cli.main import main

if __name__ == "__main__":
    main()
