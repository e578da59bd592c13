"""How well predictions match the truth."""

from typing import Any

import numpy as np
import pandas as pd
from sklearn import metrics

from brisknet.cli.output import Report
from brisknet.summary import format_table
from brisknet.tables.values import as_keys, key_of

TITLES = {
    "accuracy": "Accuracy",
    "log_loss": "Log loss",
    "roc_auc": "ROC AUC",
    "average_precision": "Average precision",
    "rmse": "RMSE",
    "r2": "R2",
    "precision": "Precision",
    "recall": "Recall",
    "count": "Count",
    "predicted": "Predicted",
}


def outputs_of(model: Any, X: Any) -> np.ndarray:
    """Probabilities, or a regression's predictions."""
    return np.asarray(
        model.predict_proba(X) if hasattr(model, "classes_") else model.predict(X), float
    )


def as_labels(y: np.ndarray) -> np.ndarray:
    """One-hot rows as class numbers, and anything else as it is."""
    is_one_hot = y.ndim == 2 and np.isin(y, (0, 1)).all() and (y.sum(axis=1) == 1).all()
    return y.argmax(axis=1) if is_one_hot else y


def as_targets(y: np.ndarray) -> np.ndarray:
    """A regression's, which are text if they were folders' names."""
    return y if y.dtype.kind in "biuf" else y.astype(float)


def class_numbers(classes: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Each label's position among the classes, whether it came as a number or as text."""
    codes, keys = as_keys(pd.Series(as_labels(y)))
    positions = {key_of(label): position for position, label in enumerate(classes)}
    if unknown := [key for key in keys[:-1] if key not in positions]:
        raise ValueError(
            f"The labels {unknown[:10]} do not match the training labels, {classes.tolist()[:30]}."
        )
    return np.asarray(np.array([positions[key] for key in keys[:-1]])[codes])


def _table(title: str, rows: dict[str, dict[str, Any]]) -> list[tuple[Any, ...]]:
    names = [name for name in next(iter(rows.values())) if name in TITLES]

    def shown(name: str, value: float) -> str:
        if isinstance(value, int) or np.isnan(value):
            return f"{value:,}" if isinstance(value, int) else "-"
        return format(value, {"accuracy": ".2%", "rmse": ".5g"}.get(name, ".4f"))

    body = [(label, *(shown(name, row[name]) for name in names)) for label, row in rows.items()]
    return [(title, *map(TITLES.get, names)), *body]


def tables_of(fields: dict[str, Any]) -> list[list[tuple[Any, ...]]]:
    """The figures beside any baselines', and then those of each class."""
    others = {name.capitalize(): each for name, each in fields.get("baselines", {}).items()}
    overall = _table("", {"Network": fields, **others})
    return [overall, _table("Class", fields["classes"])] if "classes" in fields else [overall]


def loss(model: Any, y: Any, outputs: np.ndarray) -> float:
    """The log loss, or a regression's RMSE."""
    if not hasattr(model, "classes_"):
        return float(metrics.root_mean_squared_error(y, outputs))
    return _log_loss(class_numbers(model.classes_, y), outputs)


def _log_loss(truths: np.ndarray, probabilities: np.ndarray) -> float:
    given = probabilities[np.arange(len(truths)), truths]
    return float(-np.log(np.maximum(given, 1e-15)).mean())


def _of_one_class(
    is_truth: np.ndarray, is_guess: np.ndarray, probabilities: np.ndarray
) -> dict[str, float]:
    found, count, predicted = (
        int(each.sum()) for each in (is_truth & is_guess, is_truth, is_guess)
    )
    can_rank = 0 < count < len(is_truth)
    return {
        "precision": found / predicted if predicted else 0.0,
        "recall": found / count if count else np.nan,
        "count": count,
        "predicted": predicted,
        "roc_auc": float(metrics.roc_auc_score(is_truth, probabilities)) if can_rank else np.nan,
        "average_precision": float(metrics.average_precision_score(is_truth, probabilities))
        if can_rank
        else np.nan,
    }


def figures(model: Any, y: np.ndarray, outputs: np.ndarray) -> dict[str, Any]:
    """With two classes the ranking figures are the rarer one's, and with more their mean."""
    if not hasattr(model, "classes_"):
        return {
            "rmse": loss(model, y, outputs),
            "r2": float(metrics.r2_score(y, outputs)),
        }
    classes = model.classes_
    if model._labels.is_multilabel:
        raise ValueError("The command line does not score multilabel models; use Python for that.")
    truths, guesses = class_numbers(classes, y), outputs.argmax(axis=1)
    per_class = {
        str(label): _of_one_class(truths == number, guesses == number, outputs[:, number])
        for number, label in enumerate(classes)
    }
    ranked = sorted(
        (each for each in per_class.values() if not np.isnan(each["roc_auc"])),
        key=lambda each: each["count"],
    )
    ranked = ranked[:1] if len(classes) == 2 else ranked
    return {
        "accuracy": float(np.mean(guesses == truths)),
        "log_loss": _log_loss(truths, outputs),
        **{
            name: float(np.mean([each[name] for each in ranked] or np.nan))
            for name in ("roc_auc", "average_precision")
        },
        "classes": per_class,
    }


def score(
    model: Any, y: np.ndarray, outputs: np.ndarray, baselines: dict[str, np.ndarray] | None = None
) -> Report:
    """`baselines` are other predictors' outputs, to be shown beside the model's."""
    y = y if hasattr(model, "classes_") else as_targets(y)
    fields = figures(model, y, outputs)
    others = {name: figures(model, y, each) for name, each in (baselines or {}).items()}
    for each in others.values():
        each.pop("classes", None)
    fields |= {"baselines": others} if others else {}
    return Report("\n\n".join(map(format_table, tables_of(fields))), fields)
