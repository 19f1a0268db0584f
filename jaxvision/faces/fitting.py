"""`jaxvision train faces`."""

from functools import partial
from pathlib import Path

from jaxvision import training
from jaxvision.config.faces import FacesConfig
from jaxvision.data.identities import People
from jaxvision.data.identities.batches import Portraits, people_batches
from jaxvision.data.identities.splits import PeopleSplits
from jaxvision.errors import UserError
from jaxvision.faces.alignment import OpenAligner, check_alignment, find_landmarks_run, keep_copy
from jaxvision.faces.defaults import derive_plan
from jaxvision.faces.leakage import inherit_people, remember_people, without_inherited
from jaxvision.faces.objective import make_loss
from jaxvision.faces.plan import FacesPlan
from jaxvision.faces.validation import make_validation, read_sample
from jaxvision.run import Clock, Run

_VALIDATION_IMAGES = 1000
_COLLAPSED = 1e-3
"""A squared distance. Unit vectors that are spread out are about 2 apart."""


def _stop_if_collapsed(folder: Path, step: int, figures: dict[str, float]) -> None:
    if figures["negative_distance"] < _COLLAPSED:
        raise UserError(
            f"{folder}: step {step}: the embeddings have collapsed: different people are "
            f"{figures['negative_distance']:.1g} apart; check that their images differ, or try "
            "--loss semi_hard or a lower --learning-rate in a new run"
        )


def _summary(plan: FacesPlan, train: People, paired: People, val: People) -> str:
    lines = [f"{len(paired)} training images of {plan.people} people, {len(val.groups)} held out"]
    if single := len(train) - len(paired):
        lines.append(f"  {single} people with one image make no pair and are not trained on")
    return "\n".join([*lines, plan.describe()])


def train(config: FacesConfig, run: Run, clock: Clock, open_aligner: OpenAligner) -> None:
    landmarks = find_landmarks_run(config, run)
    align = open_aligner(landmarks) if landmarks else None
    with clock.paused(config.may_download_data):
        splits = PeopleSplits(config.data)
    train_set, val_set = splits.for_training()
    run.use_data(splits.fingerprint())
    plan = run.settle_plan(
        config, FacesPlan, lambda config: derive_plan(config, train_set, aligned=bool(align))
    )
    rate, prepare = config.false_accept_rate, partial(plan.prepare, align=align)
    if config.init:
        inherit_people(run, config.init)
        val_set = without_inherited(run, plan, val_set, splits.name)
        val_set.require(2, splits.name, "validation")
    if align:
        check_alignment(align, train_set, plan.image_size, splits.name)
    portraits = Portraits(train_set.with_several_images(), prepare)
    portraits.preload()
    remember_people(run, plan, portraits)
    held_out = read_sample(prepare, val_set, rate, _VALIDATION_IMAGES)
    weights = training.backbone_weights(config, plan.backbone, clock)
    if landmarks:
        keep_copy(landmarks, run)
    training.fit_run(
        run,
        config,
        clock,
        summary=_summary(plan, train_set, portraits.people, val_set),
        model=plan.build_model(weights=weights, seed=config.seed),
        loss_fn=make_loss(plan),
        learning_rate=plan.learning_rate,
        batches=people_batches(
            portraits,
            people=plan.people_per_batch,
            each=plan.images_per_person,
            orientations=plan.orientations,
            seed=config.seed,
        ),
        steps_per_epoch=len(portraits) / plan.batch_size,
        validation=make_validation(plan, held_out, rate),
        watch=partial(_stop_if_collapsed, run.folder),
    )
