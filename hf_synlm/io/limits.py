"""The limits of size and nesting, past which input is refused.

docs/reference/formats.md states them, and a test checks that the two agree.
"""

FILE_BYTES = 1_000_000_000
RULES = 500_000
NONTERMINALS = 5_000
RULE_LENGTH = 1_000  # children of one rule
SWITCHES = 16
# A grammar's rules may give their children roles, by which switches order them. This many different
# sequences of roles can still be numbered in one byte, together with the switches.
ROLE_PATTERNS = 100
LANGUAGES = 4_096  # combinations of the values of all switches
SENTENCE_WORDS = 10_000
SAMPLED_TREE_NODES = 1_000_000
TREE_DEPTH = 5_000
CHART_ITEMS = 100_000_000  # in a parser's chart for one sentence
SENTENCES = 10_000_000  # in a corpus
FOLDS = 100
NGRAM_ORDER = 100
PERFECT_HEIGHT = 10  # of the memory study's perfect binary trees
YAML_DEPTH = 50
