# `launch --config` on this file repeats the run.
format: 1
agents: 2
byz: auto  # derived: 0
byz_ids: auto  # derived: []
placement: random
topology: er
rewire: auto
p: 1.0
attack: [sign-flip]
knowledge: omniscient
rule: auto  # derived: mean
tolerance: auto  # derived: 0
dataset: '/data/year.csv:normalize=True'
data_dir: auto
split: official
partition: iid
beta: 1.0
samples: auto
validation: 0.0
holders: all
model: softmax
init: auto
l2: auto  # derived: 0.01
rounds: 10
batch_size: 32
lr: 0.001
schedule: 'inverse:decay=0.01'
momentum: 0.0
local_steps: 1
augment: false
eval_samples: auto
eval_device: auto  # derived: cpu
eval_every: 10
diagnostics: false
tensorboard: false
checkpoint_every: 10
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
