# `launch --config` on this file repeats the run.
format: 2
agents: 6
topology: er
p: 0.8
directed: false
peers: auto
weights: auto  # derived: metropolis
rewire: auto
churn: []
byz: 1
byz_ids: auto  # derived: [1]
placement: minority
attack: [sign-flip]
knowledge: omniscient
rule: balance
tolerance: auto  # derived: 1
dataset: digits
data_dir: auto
split: official
partition: auto  # derived: dirichlet
beta: 1.0
samples: 40
validation: 50.0
holders: all
script: auto
algorithm: dsgd
compress: none
local: []
privacy: none
task: auto  # derived: classification
model: softmax
loss: auto
metric: []
optimizer: auto  # derived: sgd
init: auto  # derived: 0.1
rounds: 12
schedule: 'inverse:decay=0.01'
seed: 0
batch_size: auto  # derived: 32
lr: auto  # derived: 1.0
l2: auto  # derived: 0.01
momentum: 0.0
clip_norm: auto
local_steps: 1
amp: false
augment: false
sync: full
compute: []
duration: auto
eval_interval: auto
eval_every: 12
eval_samples: auto
eval_device: auto  # derived: cpu
diagnostics: false
tensorboard: false
wandb: false
checkpoint_every: 100
keep_snapshots: 1
transport: inproc
workers: auto
link: []
listen: 127.0.0.1
encrypt: auto  # derived: false
round_timeout: auto
start_timeout: 120.0
device: cpu
deterministic: false
threads: 1
