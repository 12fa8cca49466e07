# The 24 orders of demonstrative, numeral, adjective and noun: Greenberg's universal 20.
#
# The three modifiers differ in one thing only, which is how strongly the noun selects them. They
# have equally many words, and each is present in two phrases of three. A verb stands between the
# two phrases of a sentence, so every order is unambiguous, and costs the true grammar the same.
# The weights are round numbers, not estimates from any corpus.
variables:
  m: [Dem, Num, Adj]
  c: [1, 2, 3, 4]  # the classes of nouns
  not1: [2, 3, 4]
  not2: [1, 3, 4]
  not3: [1, 2, 4]
  not4: [1, 2, 3]

switches:
  NP:
    roles: [Dem, Num, A, N]
    values: all
    database: Table1  # of Dryer (2018), whose codes are these orders' names

rules:
  - ROOT -> S
  - S -> NP Verb NP

  - NP -> Dem:Dem_for{c} Num:Num_for{c} A:Adj_for{c} N:Noun_{c} [8] @NP
  - NP -> Dem:Dem_for{c} Num:Num_for{c} N:Noun_{c} [4] @NP
  - NP -> Dem:Dem_for{c} A:Adj_for{c} N:Noun_{c} [4] @NP
  - NP -> Num:Num_for{c} A:Adj_for{c} N:Noun_{c} [4] @NP
  - NP -> Dem:Dem_for{c} N:Noun_{c} [2] @NP
  - NP -> Num:Num_for{c} N:Noun_{c} [2] @NP
  - NP -> A:Adj_for{c} N:Noun_{c} [2] @NP
  - NP -> Noun_{c} [1]

  # A modifier of the noun's own class is so many times as likely as one of another class.
  - Adj_for{c} -> Adj_{c} [16]
  - Num_for{c} -> Num_{c} [4]
  - Dem_for{c} -> Dem_{c} [2]
  - "{m}_for1 -> {m}_{not1}"
  - "{m}_for2 -> {m}_{not2}"
  - "{m}_for3 -> {m}_{not3}"
  - "{m}_for4 -> {m}_{not4}"

# The words are so few that the default tokenizer keeps each of them whole.
seed: 1
pseudowords:
  verb: {stems: 10, forms: {Verb: ""}}
  noun1: {stems: 10, forms: {Noun_1: ""}}
  noun2: {stems: 10, forms: {Noun_2: ""}}
  noun3: {stems: 10, forms: {Noun_3: ""}}
  noun4: {stems: 10, forms: {Noun_4: ""}}
  adjective1: {stems: 3, forms: {Adj_1: ""}}
  adjective2: {stems: 3, forms: {Adj_2: ""}}
  adjective3: {stems: 3, forms: {Adj_3: ""}}
  adjective4: {stems: 3, forms: {Adj_4: ""}}
  numeral1: {stems: 3, forms: {Num_1: ""}}
  numeral2: {stems: 3, forms: {Num_2: ""}}
  numeral3: {stems: 3, forms: {Num_3: ""}}
  numeral4: {stems: 3, forms: {Num_4: ""}}
  demonstrative1: {stems: 3, forms: {Dem_1: ""}}
  demonstrative2: {stems: 3, forms: {Dem_2: ""}}
  demonstrative3: {stems: 3, forms: {Dem_3: ""}}
  demonstrative4: {stems: 3, forms: {Dem_4: ""}}
