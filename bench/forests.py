"""Tree ensembles through the socket, against ONNX Runtime in-process."""

from __future__ import annotations

from functools import partial
from statistics import geometric_mean

from bench.latency import MAX_TWIN_GAP, ORT
from bench.method import race
from bench.peers import onnxruntime_session
from bench.report import Settings, Table
from zoo import FORESTS
from zoo.compare import values_match


def forests(settings: Settings) -> Table:
    """Random forest, XGBoost and LightGBM, as exported"""
    table = Table("Forests (median ms)")
    with settings.daemon() as daemon, daemon.client() as client:
        for name, model in FORESTS.items():
            client.load(name, str(model.path))
            peer = onnxruntime_session(model.path, settings.threads)
            # On more threads it adds the trees in another order, and so decides ties differently.
            reference = onnxruntime_session(model.path, 1)
            for case, feed in model.cases().items():
                ours = partial(client.infer, name, feed)
                matches = all(map(values_match, ours().values(), reference.run(None, feed)))
                calls = {"inferd": ours, "inferd again": ours, ORT: partial(peer.run, None, feed)}
                times = race(calls, settings.seconds / 3)
                table.rows.append(
                    {"model": name, "rows": len(feed["X"]), **times}
                    | {"speed-up": times[ORT] / times["inferd"], "answer": "matches" if matches else "WRONG"}
                )
                if (gap := abs(times["inferd again"] / times["inferd"] - 1)) > MAX_TWIN_GAP:
                    table.notes.append(f"Distrust {name} {case}: inferd's two entries differ by {gap:.0%}.")
    table.at_most("Wrong answers", sum(row["answer"] == "WRONG" for row in table.rows), 0)
    batches = [row["speed-up"] for row in table.rows if row["rows"] > 1]
    table.at_least("Speed-up on 1,000 rows, geometric mean", geometric_mean(batches), 2)
    return table
