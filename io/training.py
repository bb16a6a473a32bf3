"""Making a `Trainer` from the data and the settings that a project remembers."""

from collections.abc import Mapping

from netloupe.engine import Control, FineTuner, InputError, Model, Trainer
from netloupe.engine.training.examples import Examples
from netloupe.engine.training.setup import TrainingSetup
from netloupe.io.fine_tuning import load_scans
from netloupe.io.inputs.batch import batch_of
from netloupe.io.inputs.examples import load_examples
from netloupe.io.inputs.feeds import Feeds
from netloupe.io.inputs.preparation import Preparation
from netloupe.io.inputs.remembering import recalled


def resume_training(model: Model, *, threads: int | None = None) -> Trainer:
    """A trainer that goes on with the data and the settings that the model's project stores."""
    return trainer_for(model, TrainingSetup.of(model) or TrainingSetup(), threads=threads)


def trainer_for(
    model: Model,
    setup: TrainingSetup,
    feeds: Feeds | None = None,
    threads: int | None = None,
    activation: Mapping[str, str] | None = None,
    control: Control | None = None,
) -> Trainer:
    """`feeds` are the present inputs and targets. By default they are those that the model remembers."""
    examples: Examples
    if not (data := setup.data):
        name = model.path.name if model.path else "The model"
        raise InputError(f"{name} does not record any training data. Name it with --data.")
    if data.path and data.scans:
        return FineTuner(
            model,
            load_scans(data.path, model, control),
            setup.minimizer,
            setup.loss,
            data.scans,
            batch=setup.batch,
            frozen=setup.frozen,
            batch_statistics=setup.batch_statistics,
            shuffle=setup.shuffle,
            threads=threads,
            source=data,
            control=control,
        )
    if data.path:
        preparations = {name: Preparation.parse(texts) for name, texts in data.preparations.items()}
        examples = load_examples(data.path, model, setup.loss, preparations)
    else:
        examples = batch_of(feeds or recalled(model.graph, model.settings)[0], model, setup.loss)
    return Trainer(
        model,
        examples,
        setup.minimizer,
        setup.loss,
        activation=activation,
        batch=setup.batch if data.path else None,
        frozen=setup.frozen,
        batch_statistics=setup.batch_statistics,
        shuffle=setup.shuffle,
        threads=threads,
    )
