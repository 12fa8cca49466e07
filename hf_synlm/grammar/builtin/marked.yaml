# The word-order grammar, with endings that mark a stem's class. The shares are those of the lexicon of White and
# Cotterell (2021), and the endings are invented.
base: unmarked
endings:
  - classes: [noun]
    one_of: [oth, ung, erv, alm]
    share: 0.81
  - classes: [intransitive, transitive, clause_taking]
    one_of: [iz, ov, urn]
    share: 0.6
