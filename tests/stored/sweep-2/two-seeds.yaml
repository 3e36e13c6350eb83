format: 2
base: {dataset: digits, agents: 6, p: 0.8, byz: 1, rounds: 12, eval_every: 12, samples: 40, validation: 50}
grid: {rule: [cc, balance]}
seeds: 2
