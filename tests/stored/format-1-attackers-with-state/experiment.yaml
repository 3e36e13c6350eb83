# `launch --config` on this file repeats the run.
format: 1
agents: 5
byz: auto  # derived: 2
byz_ids: [3, 4]
placement: random
topology: er
rewire: auto
p: 1.0
attack: ['alie:scale=search', ipm]
knowledge: local
rule: cc
tolerance: auto  # derived: 2
dataset: /data/blobs.npz
data_dir: auto
split: official
partition: dirichlet
beta: 1.0
samples: auto
validation: 0.0
holders: all
model: softmax
init: auto
l2: auto  # derived: 0.01
rounds: 10
batch_size: 32
lr: 0.2
schedule: 'inverse:decay=0.01'
momentum: 0.0
local_steps: 1
augment: false
eval_samples: auto
eval_device: auto  # derived: cpu
eval_every: 10
diagnostics: false
tensorboard: false
checkpoint_every: 100
keep_snapshots: auto  # derived: all
transport: inproc
device: cpu
deterministic: false
threads: 1
link: []
listen: 127.0.0.1
encrypt: auto  # derived: false
round_timeout: auto
start_timeout: 120.0
seed: 0
