"""How well a model does on labelled data."""

from typing import Any

import numpy as np
from sklearn import metrics

from brisknet.cli.output import Report
from brisknet.summary import format_table


def score_regressor(model: Any, X: Any, y: Any) -> Report:
    predicted = model.predict(X)
    fields = {
        "rmse": float(metrics.root_mean_squared_error(y, predicted)),
        "r2": float(metrics.r2_score(y, predicted)),
    }
    return Report(f"RMSE {fields['rmse']:.4g}, R2 {fields['r2']:.4f}", fields)


def score_classifier(model: Any, X: Any, y: Any) -> Report:
    classes = model.classes_
    probabilities = model.predict_proba(X)[:, : len(classes)].astype(float)
    guesses, is_truth = probabilities.argmax(axis=1), np.asarray(y)[:, None] == classes
    if not is_truth.any(axis=1).all():
        unknown = np.unique(np.asarray(y)[~is_truth.any(axis=1)]).tolist()
        raise ValueError(
            f"The labels {unknown[:10]} are not among the training labels, {classes.tolist()[:30]}."
        )
    truths = is_truth.argmax(axis=1)
    precisions, recalls, _, counts = metrics.precision_recall_fscore_support(
        truths, guesses, labels=range(len(classes)), zero_division=np.nan
    )
    per_class = {
        str(label): {"precision": float(precision), "recall": float(recall), "count": int(count)}
        for label, precision, recall, count in zip(
            classes, precisions, recalls, counts, strict=True
        )
    }
    accuracy = float(np.mean(guesses == truths))
    log_loss = float(-np.log(np.maximum(probabilities[is_truth], 1e-15)).mean())
    rows = [
        (label, f"{each['precision']:.3f}", f"{each['recall']:.3f}", each["count"])
        for label, each in per_class.items()
    ]
    table = format_table([("Class", "Precision", "Recall", "Count"), *rows])
    text = f"Accuracy {accuracy:.2%}, log loss {log_loss:.4f}\n\n{table}"
    return Report(text, {"accuracy": accuracy, "log_loss": log_loss, "classes": per_class})
