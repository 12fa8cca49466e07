# The rules, weights and lexicon sizes of White and Cotterell (2021), as extended by Kuribayashi et al. (2024),
# with generated pseudo-words whose stems say nothing of their class. The database codes are those of WALS.
variables:
  x: [S, P]
  y: [S, P]
  t: [Past, Pres]
  verb: [IVerb, TVerb]

switches:
  S: {database: {L: {82A: 1}, R: {82A: 2}}}
  VP: {database: {L: {83A: 1}, R: {83A: 2}}}
  Comp: {in_name: false, follows: VP}
  PP: {database: {L: {85A: 1}, R: {85A: 2}}}
  NP: {database: {L: {87A: 1}, R: {87A: 2}}}
  Rel: {database: {L: {90A: 2}, R: {90A: 1}}}
  Case: {database: {L: {51A: 1}, R: {51A: 2}}}

rules:
  - ROOT -> S
  - S -> NP_Subj_{x} VP_{x} @S
  - VP_{x} -> VP_{t}_{x}
  - VP_{x} -> VP_Comp_{x}
  - VP_Comp_{x} -> VP_Comp_{t}_{x}
  - VP_{t}_{x} -> IVerb_{t}_{x}
  - VP_{t}_{x} -> NP_Obj TVerb_{t}_{x} @VP
  - VP_Comp_{t}_{x} -> S_Comp Verb_Comp_{t}_{x} @VP
  - S_Comp -> S Comp @Comp
  - NP_Subj_{x} -> NP_{x} Subj @Case
  - NP_Obj -> NP_{x} Obj @Case
  - NP_{x} -> Noun_{x}
  - NP_{x} -> Pronoun_{x}
  - NP_{x} -> Adj Noun_{x} @NP
  - NP_{x} -> VP_{x} Rel Noun_{x} @Rel
  - NP_{x} -> PP NP_{x} [0.2] @PP
  - PP -> NP_{x} Prep @PP
  - NP_P -> NP_{x} CC NP_{y} [0.025]
  - Adj -> Adj CC Adj
  - "{verb}_{t}_{x} -> {verb}_{t}_{x} CC {verb}_{t}_{x} [0.2]"

words:
  CC: [da]
  Comp: [sa]
  Rel: [rel]
  Subj: [sub]
  Obj: [ob]

seed: 1
pseudowords:
  noun:
    stems: 162
    forms: {Noun_S: "", Noun_P: s}
  intransitive:
    stems: 113
    forms: {IVerb_Pres_P: "", IVerb_Pres_S: s, IVerb_Past_S: ed, IVerb_Past_P: eda}
  transitive:
    stems: 113
    shares: {intransitive: 26}
    forms: {TVerb_Pres_P: "", TVerb_Pres_S: s, TVerb_Past_S: ed, TVerb_Past_P: eda}
  clause_taking:
    stems: 22
    forms: {Verb_Comp_Pres_P: "", Verb_Comp_Pres_S: s, Verb_Comp_Past_S: ed, Verb_Comp_Past_P: eda}
  adjective: {stems: 42, forms: {Adj: ""}}
  singular_pronoun: {stems: 5, short: true, forms: {Pronoun_S: ""}}
  plural_pronoun: {stems: 2, short: true, forms: {Pronoun_P: ""}}
  adposition: {stems: 4, short: true, forms: {Prep: ""}}
