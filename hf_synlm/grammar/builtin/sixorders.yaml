# All six orders of subject, object and verb, from one switch on a flat clause. The codes are those of WALS 81A.
# Everything inside a noun phrase has one fixed order, and every clause has an object or a complement.
variables:
  x: [S, P]
  t: [Past, Pres]

switches:
  Clause:
    values: {SOV: [1, 2, 3], SVO: [1, 3, 2], VSO: [3, 1, 2], VOS: [3, 2, 1], OVS: [2, 3, 1], OSV: [2, 1, 3]}
    database: {SOV: {81A: 1}, SVO: {81A: 2}, VSO: {81A: 3}, VOS: {81A: 4}, OVS: {81A: 5}, OSV: {81A: 6}}

rules:
  - ROOT -> S
  - S -> NP_Subj_{x} NP_Obj TVerb_{t}_{x} [2] @Clause
  - S -> NP_Subj_{x} S_Comp Verb_Comp_{t}_{x} @Clause
  - S_Comp -> Comp S
  - NP_Subj_{x} -> NP_{x} Subj
  - NP_Obj -> NP_{x} Obj
  - NP_{x} -> Noun_{x}
  - NP_{x} -> Pronoun_{x}
  - NP_{x} -> Adj Noun_{x}
  - NP_{x} -> NP_{x} PP [0.5]
  - PP -> Prep NP_{x}

words:
  Comp: [sa]
  Subj: [sub]
  Obj: [ob]

seed: 1
pseudowords:
  noun:
    stems: 162
    forms: {Noun_S: "", Noun_P: s}
  transitive:
    stems: 113
    forms: {TVerb_Pres_P: "", TVerb_Pres_S: s, TVerb_Past_S: ed, TVerb_Past_P: eda}
  clause_taking:
    stems: 22
    forms: {Verb_Comp_Pres_P: "", Verb_Comp_Pres_S: s, Verb_Comp_Past_S: ed, Verb_Comp_Past_P: eda}
  adjective: {stems: 42, forms: {Adj: ""}}
  singular_pronoun: {stems: 5, short: true, forms: {Pronoun_S: ""}}
  plural_pronoun: {stems: 2, short: true, forms: {Pronoun_P: ""}}
  adposition: {stems: 4, short: true, forms: {Prep: ""}}
