import workloads


def step():
    workloads.permutations(2)
    workloads.spectrum(2)
    workloads.big_integers(2)
    workloads.methods(2)
    workloads.words(20)
    workloads.exceptions(2)
    workloads.integers(2)
