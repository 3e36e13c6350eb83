"""Two rules under the same attack, graph and batches."""

from byzmesh import Experiment, run

attacked = Experiment(dataset="digits", byz=2, rounds=300, transport="inproc", quiet=True)
for rule in ("mean", "ios"):
    results = run(attacked.replace(rule=rule))
    print(f"{rule}: test loss {results.summary['local_test_loss']:.2f}")
