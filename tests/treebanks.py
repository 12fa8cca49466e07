"""Small dependency treebanks, and a slow, recursive statement of how they are reordered."""

import random

LAYERS = [
    "fixed flat compound goeswith",
    "amod nummod obj iobj xcomp ccomp",
    "det advmod obl nmod acl",
    "aux cop",
    "case nsubj csubj expl",
    "mark advcl",
    "cc conj parataxis discourse vocative",
]
# Each switch's relations that L puts before the head, and those that it puts after.
MOVED = {
    "S": ("nsubj csubj", ""),
    "VP": ("obj iobj ccomp xcomp obl", "aux cop"),
    "PP": ("nmod", "case"),
    "NP": ("amod", ""),
    "Rel": ("acl", ""),
    "Comp": ("", "mark"),
}
RELATIONS = [*" ".join(LAYERS).split(), "punct", "punct", "acl:relcl"]
FINITE = "Number={}|Person=3|Tense=Pres|VerbForm=Fin"


def conllu(*words):
    """One sentence, from words such as `owl NOUN 5 nsubj`.

    A word may go on with a lemma and a verb's number.
    """
    lines = []
    for number, word in enumerate(words, 1):
        form, tag, head, relation, lemma, grammatical_number = [*word.split(" "), "_", "_"][:6]
        features = "_" if grammatical_number == "_" else FINITE.format(grammatical_number)
        lines.append(
            "\t".join([str(number), form, lemma, tag, "_", features, head, relation, "_", "_"])
            + "\n"
        )
    return "".join(lines) + "\n"


OWL = conllu(
    "The DET 3 det",
    "old ADJ 3 amod",
    "owl NOUN 5 nsubj",
    "has AUX 5 aux have Sing",
    "seen VERB 0 root",
    "mice NOUN 5 obj",
    "that PRON 8 nsubj",
    "sleep VERB 6 acl:relcl",
    "in ADP 10 case",
    "barns NOUN 8 obl",
    ". PUNCT 5 punct",
)


def owls(count, first=0):
    """That sentence, with other barns each time."""
    return "".join(OWL.replace("barns", f"barns{number}") for number in range(first, first + count))


def random_sentences(count, seed=1, names=RELATIONS):
    """Lists of (form, head, relation).

    They have crossing arcs, several roots, and punctuation that has dependents.
    """
    draw = random.Random(seed)
    sentences = []
    for row in range(count):
        ids = list(range(1, draw.randint(1, 13) + 1))
        draw.shuffle(ids)
        heads = {
            word: draw.choice(ids[:rank]) if rank and draw.random() > 0.05 else 0
            for rank, word in enumerate(ids)
        }
        relations = {word: draw.choice(names) for word in ids} | {ids[-1]: "det"}
        sentences.append([(f"s{row}w{word}", heads[word], relations[word]) for word in sorted(ids)])
    return sentences


def written(sentences):
    return "".join(
        conllu(*(f"{form} X {head} {relation}" for form, head, relation in words))
        for words in sentences
    )


def slowly_reordered(words, setting, positions=None):
    """The forms and the dependency length, under the switches' values or an ordering grammar."""
    relation = {number: word[2].partition(":")[0] for number, word in enumerate(words, 1)}
    heads = {}
    for number, (_, head, _) in enumerate(words, 1):
        while head and relation[head] == "punct":
            head = words[head - 1][1]
        if relation[number] != "punct":
            heads[number] = head

    def layer(word):
        if positions:
            return abs(positions[relation[word]])
        return next(
            (rank for rank, names in enumerate(LAYERS) if relation[word] in names.split()), 2
        )

    def phrase(head):
        siblings = sorted([head, *(word for word in heads if heads[word] == head)])
        between = {
            word: abs(siblings.index(word) - siblings.index(head))
            for word in siblings
            if word != head
        }
        built = [head]
        for word in sorted(
            between,
            key=lambda word: (layer(word) if setting or positions else 0, between[word], word),
        ):
            is_before = positions[relation[word]] < 0 if positions else word < head
            for switch, value in setting.items():
                for side, names in enumerate(MOVED[switch]):
                    if relation[word] in names.split():
                        is_before = side == "LR".index(value)
            built = phrase(word) + built if is_before else built + phrase(word)
        return built

    order = [word for root in heads if not heads[root] for word in phrase(root)]
    length = sum(abs(order.index(word) - order.index(head)) for word, head in heads.items() if head)
    return [words[word - 1][0] for word in order], length


def planted(positions, count, seed=1, letter="w"):
    """CoNLL-U in the order of an ordering grammar.

    A word's form tells its relation, so its order can be learnt.
    """
    draw, sentences = random.Random(seed), []
    for words in random_sentences(count, seed, list(positions)):
        forms = [form for form, _, _ in words]
        old_ids = [forms.index(form) + 1 for form in slowly_reordered(words, {}, positions)[0]]
        new_ids = {0: 0} | {old: new for new, old in enumerate(old_ids, 1)}
        moved = [words[old - 1] for old in old_ids]
        sentences.append(
            [(f"{letter}{name}{draw.randrange(3)}", new_ids[head], name) for _, head, name in moved]
        )
    return written(sentences)
