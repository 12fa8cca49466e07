# The rules of the grammar `roles` with only 67 words, so that a model can learn each word's number
# from a small sample. A `base` would not do, since it can add words but cannot take any away.
variables:
  x: [S, P]
  t: [Past, Pres]

switches:
  Clause:
    values:
      SOV: [S, O, V]
      SVO: [S, V, O]
      VSO: [V, S, O]
      VOS: [V, O, S]
      OVS: [O, V, S]
      OSV: [O, S, V]
      free: {SOV: 1, SVO: 1, VSO: 1, VOS: 1, OVS: 1, OSV: 1}
  Case:
    values: {case: [N, K], none: [N]}
  # The clause, the relative marker and the noun.
  Rel:
    values: {RelN: [C, M, N], NRel: [N, M, C]}
  # A head and its dependent: an adposition and its noun, a noun and its PP, a complementiser and its clause.
  Adposition:
    values: {Prep: [H, D], Post: [D, H]}

rules:
  - ROOT -> S
  - S -> S:NP_Subj_{x} V:IVerb_{t}_{x} [0.35] @Clause
  - S -> S:NP_Subj_{x} O:NP_Obj V:TVerb_{t}_{x} [0.5] @Clause
  - S -> S:NP_Subj_{x} O:CP V:CVerb_{t}_{x} [0.15] @Clause
  - CP -> H:Comp D:S @Adposition

  # Half of all subjects are pronouns, and a fifth of all objects.
  - NP_Subj_{x} -> N:Pronoun_{x} K:Nominative [0.5] @Case
  - NP_Subj_{x} -> N:NP_{x} K:Nominative [0.5] @Case
  - NP_Obj -> N:Pronoun_{x} K:Accusative [0.2] @Case
  - NP_Obj -> N:NP_{x} K:Accusative [0.8] @Case

  - NP_{x} -> Noun_{x} [0.6]
  - NP_{x} -> N:Noun_{x} M:Rel C:RC_Subj_{x} [0.15] @Rel
  - NP_{x} -> N:Noun_{x} M:Rel C:RC_Obj [0.1] @Rel
  - NP_{x} -> H:Noun_{x} D:PP [0.15] @Adposition
  - PP -> H:Adp D:NP_{x} @Adposition

  # A relative clause lacks its subject, and then agrees with the noun, or it lacks its object.
  - RC_Subj_{x} -> V:IVerb_{t}_{x} @Clause
  - RC_Subj_{x} -> O:NP_Obj V:TVerb_{t}_{x} @Clause
  - RC_Obj -> S:NP_Subj_{x} V:TVerb_{t}_{x} @Clause

words:
  Comp: [sa]
  Rel: [rel]
  Nominative: [sub]
  Accusative: [ob]

seed: 1
pseudowords:
  noun:
    stems: 10
    zipf: 1
    forms: {Noun_S: "", Noun_P: s}
  intransitive:
    stems: 3
    zipf: 1
    forms: {IVerb_Pres_P: "", IVerb_Pres_S: s, IVerb_Past_S: ed, IVerb_Past_P: eda}
  transitive:
    stems: 3
    zipf: 1
    forms: {TVerb_Pres_P: "", TVerb_Pres_S: s, TVerb_Past_S: ed, TVerb_Past_P: eda}
  clause_taking:
    stems: 2
    zipf: 1
    forms: {CVerb_Pres_P: "", CVerb_Pres_S: s, CVerb_Past_S: ed, CVerb_Past_P: eda}
  singular_pronoun: {stems: 5, zipf: 1, short: true, forms: {Pronoun_S: ""}}
  plural_pronoun: {stems: 2, zipf: 1, short: true, forms: {Pronoun_P: ""}}
  adposition: {stems: 4, zipf: 1, short: true, forms: {Adp: ""}}
