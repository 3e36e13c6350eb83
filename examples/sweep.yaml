# Three rules against the paper's four attacks, with the clipping radius tuned on held-out data.
base:
  byz: 2
  beta: 0.1
  samples: 100
  split: reshuffled
  rounds: 300
  eval_every: 50
grid:
  rule: [mean, ios, scc]
  attack: [gaussian, alie, sign-flip, duplicate]
seeds: 3
tune:
  rule.tau: [0.03, 0.3]
