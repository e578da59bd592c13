"""What the two Tabular estimators share: raw frames in, and an ensemble over folds."""

import copy
import functools
import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy import special
from sklearn.utils import check_random_state

from brisknet.backends.contract import Model, Objective
from brisknet.backends.rows import Examples, Rows
from brisknet.checks import COUNT, NONE, POSITIVE, Allowed
from brisknet.estimators import agreement, inputs, parameters, table_recipe
from brisknet.estimators.inputs import Data, Request
from brisknet.estimators.learner import Learner
from brisknet.export import Exported
from brisknet.initialisation import draw_seed
from brisknet.network import Network
from brisknet.summary import Text
from brisknet.tables.encoding import Encoding
from brisknet.tables.kinds import KINDS
from brisknet.tables.values import as_frame
from brisknet.threads import available_threads
from brisknet.training.ensemble import Committee, calibrate, train_together
from brisknet.training.progress import progress_for
from brisknet.training.ranks import ALONE
from brisknet.training.recipe import Recipe
from brisknet.training.rescaling import Rescaling
from brisknet.training.shards import Selection, Shards
from brisknet.training.splitting import folds
from brisknet.training.state import TrainingState
from brisknet.training.trainer import Fit
from brisknet.training.validation import Validation

KINDS_BY_COLUMN = Allowed(
    f"a dictionary from columns to any of {KINDS}",
    lambda value: isinstance(value, Mapping) and all(kind in KINDS for kind in value.values()),
)
LEAST_FOLDS = 5


@dataclass(eq=False, repr=False, kw_only=True)
class Ensemble(Learner):
    _ALLOWED: ClassVar = parameters.RUNNING | {
        "n_members": COUNT,
        "time_limit": NONE | POSITIVE,
        "column_types": NONE | KINDS_BY_COLUMN,
    }
    _SAVED_PRIVATELY: ClassVar = (
        *Learner._SAVED_PRIVATELY,
        "_members",
        "_encoding",
        "_target_name",
    )

    n_members: int = 5
    time_limit: float | None = None
    column_types: Mapping[Any, str] | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        tags.input_tags.allow_nan = tags.input_tags.string = True
        return tags

    def summary(self) -> Text:
        """How each column was read, and the network of which there are `n_members`."""
        layers = super().summary()
        return Text(
            f"{self._encoding.describe()}\n\nEach of {len(self._members)} members:\n{layers}"
        )

    def _for_export(self) -> Exported:
        needs_float64 = self.network_.theta.dtype == np.float64
        return replace(
            super()._for_export(),
            networks=self._members,
            encoding=self._encoding,
            needs_float64=needs_float64,
        )

    def _frame(self, X: Any) -> pd.DataFrame:
        """Columns go by name if both this input and the training data have names or numbers."""
        frame = as_frame(X)
        if _has_names(X) and hasattr(self, "feature_names_in_"):
            return frame
        # scikit-learn does not count numbers such as 2020 as names, but they may be in any order.
        names = [column.name for column in self._encoding.columns]
        is_numbered = isinstance(X, pd.DataFrame) and {*names} <= {*frame}
        if is_numbered and names != list(map(str, range(len(names)))):
            return frame
        if frame.shape[1] != self.n_features_in_:
            raise ValueError(
                f"X has {frame.shape[1]} features, but {type(self).__name__} is expecting "
                f"{self.n_features_in_} features as input."
            )
        return frame.set_axis(names, axis=1)

    def _flat_rows(self, X: Any, reset: bool = False) -> np.ndarray:
        return self._encoding.positions(self._frame(X))

    def _read(
        self, X: Any, readout: str, decode: Callable[[np.ndarray], np.ndarray] | None = None
    ) -> np.ndarray:
        """The members' outputs are averaged before any softmax, which keeps them calibrated."""
        first, X = self._current_network(), inputs.opened(X)
        rows = self._rows(self._flat_rows(X))
        if readout == "features":
            found = first._read(rows, readout)[0]
        else:
            found = np.zeros((rows.n_rows, first.n_outputs))
            for member in self._members:
                member.backend, member.device, member.n_threads = self._platform()
                found += member._read(rows, "identity")[0] / np.float64(len(self._members))
            links = {
                "softmax": functools.partial(special.softmax, axis=1),
                "logistic": special.expit,
            }
            found = links[readout](found) if readout in links else found
        found = found.astype(np.float32 if getattr(X, "dtype", None) == np.float32 else np.float64)
        return decode(found) if decode else found

    def _fit(self, request: Request) -> Self:
        """Bad input leaves the estimator as it was. Ctrl-C keeps the last epoch."""
        started, before, committee = time.perf_counter(), dict(vars(self)), None
        try:
            self._check_request(request)
            committee = self._prepare(request)
            self._train(committee, request, started)
        except BaseException as error:
            if committee is None or isinstance(error, Exception):
                self.__dict__ = before
            raise
        return self

    def _learn_shapes(self, request: Request) -> Data:
        """Check the table and its target, and remember their columns and classes."""
        frame, y = as_frame(request.X), self._checked_target(request.y)
        inputs.require_rows("y", y, len(frame))
        self._learn_target(y, request, is_fresh=True)
        name = getattr(request.y, "name", None)
        self._target_name = name if isinstance(name, str) else None
        self.n_features_in_ = frame.shape[1]
        for stale in ("feature_names_in_", "_table_source"):
            self.__dict__.pop(stale, None)
        if _has_names(request.X):
            self.feature_names_in_ = frame.columns.to_numpy(object)
        return Data(frame, y, inputs.checked_weights(request.sample_weight, len(y)))

    def _prepare(self, request: Request) -> Committee:
        given = self._learn_shapes(request)
        groups = inputs.checked_groups(request.groups, len(given.y))
        raw = self._weighted(given, given, request)
        if raw.weights is not None:
            # Rows without weight leave no trace, in the encoding either.
            kept = np.flatnonzero(raw.weights)
            if not len(kept):
                raise ValueError(inputs.ALL_ZERO)
            raw = replace(raw, weights=raw.weights / raw.weights[kept].mean())[kept]
            groups = None if groups is None else groups[kept]
        self._encoding = Encoding.of(raw.X, self.column_types or {}, _has_names(request.X))
        held_out = None
        if request.X_val is not None:
            held_out = Data(self._frame(request.X_val), self._checked_target(request.y_val))
            inputs.require_rows("y_val", held_out.y, len(held_out.X))
            held_out = self._weighted(held_out, given, request)
        rescaling = Rescaling(targets=self._target_scaling(raw, always=True))
        examples, random = self._examples(raw, rescaling), check_random_state(self.random_state)
        if self.checkpoint is None:
            return self._form_committee(raw, examples, groups, held_out, rescaling, random)

        from brisknet.estimators.checkpoints import Checkpoint

        facts = [self._encoding, examples.inputs.values, raw.y, raw.weights, groups]
        facts += [self._encoding.positions(held_out.X), held_out.y] if held_out else []
        checkpoint, start = Checkpoint(self, facts), agreement.own_generator(random, ALONE)
        start = checkpoint.saved["random"] if checkpoint.saved else start
        committee = self._form_committee(
            raw, examples, groups, held_out, rescaling, copy.deepcopy(start)
        )
        committee.checkpoint = checkpoint.saver(lambda: {"random": start, **committee.snapshot()})
        if checkpoint.saved:
            committee.restore(checkpoint.saved)
        return committee

    def _form_committee(
        self,
        raw: Data,
        examples: Examples,
        groups: np.ndarray | None,
        held_out: Data | None,
        rescaling: Rescaling,
        random: np.random.RandomState,
    ) -> Committee:
        if held_out is None:
            count = max(self.n_members, LEAST_FOLDS)
            splits = folds(len(raw.y), count, random, self._strata(raw.y), groups)
            parts = [(rows, raw[held]) for rows, held in splits]
        else:
            parts = [(np.arange(len(raw.y)), held_out)]
        recipe = table_recipe.recipe_for(len(parts[0][0]), self._loss_factor())
        recipe = replace(recipe, uses_bfloat16=self.precision == "bfloat16")
        self._members = list[Network]()
        fits = [
            self._add_member(examples, rows, held, rescaling, recipe, draw_seed(random))
            for rows, held in itertools.islice(itertools.cycle(parts), self.n_members)
        ]
        self._network = self._members[0]
        return Committee(fits)

    def _examples(self, data: Data, rescaling: Rescaling) -> Examples:
        targets = self._encode_target(data.y, rescaling.targets)
        return Examples(Rows(self._encoding.positions(data.X)), targets, data.weights)

    def _add_member(
        self,
        examples: Examples,
        rows: np.ndarray,
        held_out: Data,
        rescaling: Rescaling,
        recipe: Recipe,
        seed: int,
    ) -> Fit:
        dtype, random = self._dtype(np.float32), np.random.RandomState(seed)
        is_regression = not hasattr(self, "classes_")
        model = table_recipe.new_model(
            self._encoding, self.n_outputs_, is_regression, dtype, random
        )
        raw = Model(model.architecture, rescaling.raw_dtype(dtype, features_are_float32=True))
        self._members.append(Network._around(raw, *self._output()))
        threads = max((self.n_threads or available_threads()) // self.n_members, 1)
        fit = Fit(
            self._platform()._replace(n_threads=threads).select(dtype),
            TrainingState(model, rescaling, random),
            replace(recipe, batch_size=min(recipe.batch_size, len(rows))),
            examples,
            Shards.of(examples.inputs.n_rows),
            rows.astype(np.int32),
            Objective(self._loss_name()),
        )
        if len(held_out.y):
            score = None
            if self.scoring:
                # Of this member alone, since the others have seen its held-out rows.
                alone = copy.copy(self)
                alone._members, alone._network, alone.n_threads = (
                    self._members[-1:],
                    self._members[-1],
                    1,
                )
                score = alone._scorer(held_out, held_out.X, lambda: rescaling.fold(model, raw))
            held, n_held = self._examples(held_out, rescaling), len(held_out.y)
            fit.validation = Validation(
                fit.backend, Selection(held.inputs, Shards.of(n_held), np.arange(n_held)),
                held.targets, held.weights, fit.objective,
                fit.recipe.loss_factor, score, scores_by_loss=True,
            )  # fmt: skip
        return fit

    def _train(self, committee: Committee, request: Request, started: float) -> None:
        fits = committee.fits

        def publish() -> None:
            for fit, member in zip(fits, self._members, strict=True):
                fit.state.rescaling.fold(fit.state.model, member._model)
            self.history_, self.n_iter_ = fits[0].state.history, fits[0].n_epochs

        def should_stop() -> bool:
            if request.callback:
                publish()
            is_late = time.perf_counter() - started > (self.time_limit or math.inf)
            return inputs.asks_to_stop(request.callback, self) or is_late

        progress = progress_for(self.verbose, fits[0].recipe.epochs, fits[0].n_epochs)
        try:
            n_threads = min(self.n_threads or available_threads(), len(fits))
            may_stop = request.callback or self.time_limit
            train_together(committee, n_threads, progress, should_stop if may_stop else None)
            if hasattr(self, "classes_"):
                calibrate(fits)
        finally:
            progress.close()
            publish()


def _has_names(X: Any) -> bool:
    return any(isinstance(name, str) for name in getattr(X, "columns", ()))
