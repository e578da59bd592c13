"""`brisknet info`."""

from pathlib import Path

import brisknet
from brisknet.backends import native_obstacle
from brisknet.cli.output import Report
from brisknet.summary import format_table
from brisknet.threads import available_threads


def describe_machine() -> Report:
    fields = {"version": brisknet.__version__, "threads": available_threads()}
    if obstacle := native_obstacle():
        fields["instruction_set"] = f"none, so NumPy is used: {obstacle}"
    else:
        from brisknet.backends.native.codegen.cache import cache_folder
        from brisknet.backends.native.codegen.targets import host_target

        target, folder = host_target(), cache_folder()
        fields["instruction_set"] = target and target.name
        fields["cache"] = str(folder)
        fields["cached_files"] = len(list(folder.glob("*.kernels")))
    rows = [(name.replace("_", " ").capitalize(), value) for name, value in fields.items()]
    return Report(format_table(rows, n_left=2), fields)


def describe_model(path: Path) -> Report:
    model = brisknet.load(path)
    network = model.network_
    fields = {
        "estimator": type(model).__name__,
        "input_shape": network.input_shape,
        "layers": list(map(repr, network.layers)),
        "parameters": network.theta.size,
        "precision": network.theta.dtype.name,
        "epochs": len(model.history_["loss"]),
    }
    heading = f"{fields['estimator']} in {fields['precision']}, after {fields['epochs']} epochs"
    if hasattr(model, "classes_"):
        fields["classes"] = list(map(str, model.classes_))
        heading += f"\nClasses: {', '.join(fields['classes'])}"
    return Report(f"{heading}\n\n{model.summary()}", fields)
