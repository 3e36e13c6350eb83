# Every algorithm on very unlike data and a sparse graph, without and under attack: `launch sweep algorithms`.
format: 2
base:
  dataset: mnist
  split: reshuffled
  topology: ring
  beta: 0.1
  samples: 1000
  validation: 2000
  rounds: 1000
  eval_every: 250
  checkpoint_every: 0
  init: 0
  l2: 0.01
  placement: random
  tolerance: max
grid:
  - byz: [0]
    rule: [mean]
    algorithm: &with_a_rule [dsgd, dgd, gradient-tracking, exact-diffusion, quasi-global, diloco, push-sum]
  - byz: [1]
    attack: [sign-flip, alie]
    rule: [tm, scc]
    algorithm: *with_a_rule
  - byz: [0, 1]
    attack: [sign-flip, alie]
    algorithm: [rsa]
seeds: 3
# One step size for each point, on held-out training data.
tune:
  lr: [0.01, 0.03, 0.1, 0.3, 1, 3]
  by: validation_accuracy
  across: []
