import joblib

import conceptleak as cl
from conceptleak.datasets import make_world


def test_permutations_and_sweeps_give_the_same_results_on_a_dask_cluster():
    from distributed import Client, get_task_stream

    train, held_out = (make_world("on", 4000, random_state=seed).data for seed in (0, 1))
    model = cl.MixedTreeClassifier(min_samples_leaf=20, significance=0.1)
    jobs = [
        lambda: model.fit(train).describe(),
        lambda: cl.sweep_leaf_size(train, held_out, [80, 30], model=model).to_dict(),
    ]
    here = [job() for job in jobs]
    assert model.n_leaky_splits_ > 0

    local = {"host": "127.0.0.1", "dashboard_address": None, "threads_per_worker": 1}
    with Client(n_workers=2, **local), joblib.parallel_config(backend="dask"):
        for job, expected in zip(jobs, here, strict=True):
            with get_task_stream() as stream:
                assert job() == expected
            assert stream.data
