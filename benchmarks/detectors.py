"""YOLO beside Ultralytics' YOLO11n, and Faster R-CNN beside torchvision's, at 320 pixels.

The networks differ, so their answers do too; `benchmarks.scores` compares their AP. The peers
have random weights. YOLO11n then finds nothing and has nothing to suppress, and it trains on a
batch that is ready, while our step also augments.
"""

import os
from collections.abc import Iterator
from functools import partial
from typing import Any

import jaxvision
from benchmarks.generated import SCRATCH, photograph, trained, training_step
from benchmarks.timing import Row, Timing, time_calls, time_torch

SIDE, BATCH = 320, 16


def yolo11n() -> Any:
    os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_VERBOSE="false")
    os.environ["YOLO_CONFIG_DIR"] = str(SCRATCH)
    threads = os.environ.setdefault("OMP_NUM_THREADS", str(os.cpu_count()))
    import torch
    import ultralytics

    model = ultralytics.YOLO("yolo11n.yaml")
    # Its default leaves one core idle.
    model.add_callback("on_predict_start", lambda _: torch.set_num_threads(int(threads)))
    return model


def time_yolo11n_training(canvas: tuple[int, int]) -> Timing:
    """Seconds an image."""
    network = yolo11n().model
    import torch
    from ultralytics.cfg import get_cfg

    device = "cuda" if torch.cuda.is_available() else "cpu"
    network.to(device).train().args = get_cfg()
    optimizer = torch.optim.AdamW(network.parameters())
    batch = {
        "img": torch.rand(BATCH, 3, *canvas),
        "batch_idx": torch.arange(BATCH).repeat_interleave(3),
        "cls": torch.zeros(3 * BATCH, 1),
        "bboxes": 0.2 + 0.4 * torch.rand(3 * BATCH, 4),
    }
    batch = {name: tensor.to(device) for name, tensor in batch.items()}

    def step() -> None:
        optimizer.zero_grad()
        with torch.autocast(device, enabled=device == "cuda"):
            network(batch)[0].sum().backward()
        optimizer.step()

    timing = time_torch(step)
    return timing._replace(steady=timing.steady / BATCH)


def torchvision_faster_rcnn() -> Any:
    import torch
    from torchvision.models import detection
    from torchvision.transforms.functional import to_tensor

    device = "cuda" if torch.cuda.is_available() else "cpu"
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    network = detection.FasterRCNN(backbone, 4, min_size=SIDE, max_size=SIDE).to(device).eval()
    return torch.inference_mode()(lambda xs: network([to_tensor(x).to(device) for x in xs]))


def compare_predictors(name: str, ours: Any, peer: Any, peer_name: str) -> Iterator[Row]:
    for count in (1, 32):
        photographs, calls = list(map(photograph, range(count))), 3 if count == 1 else 1
        mine = time_calls(partial(ours, photographs), seconds=1)
        theirs = time_torch(partial(peer, photographs), seconds=1, calls=calls)
        yield Row(f"{name} predictor, {count} x 640 x 480", mine, theirs, peer_name)


def rows(quick: bool) -> Iterator[Row]:
    if quick:  # Without the peers this is what the suite `tasks` does.
        return
    options = ("--image-size", SIDE, "--epochs", 6)
    run = trained("yolo", "--backbone", "tiny", "--batch-size", BATCH // 2, *options).folder
    yolo = jaxvision.load(run)
    ours, peer = Timing(0, 1 / training_step(run)[0], None), time_yolo11n_training(yolo.canvas)
    yield Row("`tiny` YOLO training, an image", ours, peer, "YOLO11n")
    peer = partial(yolo11n().predict, imgsz=SIDE, verbose=False)
    yield from compare_predictors("`tiny` YOLO", yolo, peer, "YOLO11n")
    rcnn = jaxvision.load(trained("faster-rcnn", "--image-size", SIDE, "--epochs", 1).folder)
    yield from compare_predictors("Faster R-CNN", rcnn, torchvision_faster_rcnn(), "torchvision")
