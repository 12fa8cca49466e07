"""The limits of size and nesting, past which input is refused.

docs/reference/formats.md states them, and a test checks that the two agree.
"""

FILE_BYTES = 1_000_000_000
RULES = 500_000
NONTERMINALS = 5_000
RULE_LENGTH = 1_000
SWITCHES = 16
ROLE_PATTERNS = 100  # with the switches, they are numbered in one byte a node
LANGUAGES = 4_096
SENTENCE_WORDS = 10_000
SAMPLED_TREE_NODES = 1_000_000
TREE_DEPTH = 5_000
CHART_ITEMS = 100_000_000
SENTENCES = 10_000_000
FOLDS = 100
NGRAM_ORDER = 100
PERFECT_HEIGHT = 10
YAML_DEPTH = 50
