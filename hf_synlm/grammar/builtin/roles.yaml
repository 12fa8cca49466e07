# All six orders of subject, object and verb, and free order; with and without case; with relative clauses that have
# real gaps. The database codes are those of WALS. The weights are round numbers, not estimates from any corpus. The
# lexicon has the sizes and endings of `marked`, and its words follow Zipf's law.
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
    database:
      SOV: {81A: 1}
      SVO: {81A: 2}
      VSO: {81A: 3}
      VOS: {81A: 4}
      OVS: {81A: 5}
      OSV: {81A: 6}
      free: {81A: 7}  # no dominant order
  Case:
    values: {case: [N, K], none: [N]}
    database: {case: {51A: [1, 2, 3, 4, 5, 6, 7, 8]}, none: {51A: 9}}
  # The clause, the relative marker and the noun.
  Rel:
    values: {RelN: [C, M, N], NRel: [N, M, C]}
    database: {RelN: {90A: 2}, NRel: {90A: 1}}
  # A head and its dependent: an adposition and its noun, a noun and its PP, a complementiser and its clause.
  Adposition:
    values: {Prep: [H, D], Post: [D, H]}
    database: {Prep: {85A: 2}, Post: {85A: 1}}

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
    stems: 162
    zipf: 1
    forms: {Noun_S: "", Noun_P: s}
  intransitive:
    stems: 113
    zipf: 1
    forms: {IVerb_Pres_P: "", IVerb_Pres_S: s, IVerb_Past_S: ed, IVerb_Past_P: eda}
  transitive:
    stems: 113
    zipf: 1
    forms: {TVerb_Pres_P: "", TVerb_Pres_S: s, TVerb_Past_S: ed, TVerb_Past_P: eda}
  clause_taking:
    stems: 22
    zipf: 1
    forms: {CVerb_Pres_P: "", CVerb_Pres_S: s, CVerb_Past_S: ed, CVerb_Past_P: eda}
  singular_pronoun: {stems: 5, zipf: 1, short: true, forms: {Pronoun_S: ""}}
  plural_pronoun: {stems: 2, zipf: 1, short: true, forms: {Pronoun_P: ""}}
  adposition: {stems: 4, zipf: 1, short: true, forms: {Adp: ""}}

endings:
  - classes: [noun]
    one_of: [oth, ung, erv, alm]
    share: 0.81
  - classes: [intransitive, transitive, clause_taking]
    one_of: [iz, ov, urn]
    share: 0.6
