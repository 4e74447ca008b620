"""Train small networks on the corpus, each with its own library, and keep that library's answers.

    python train.py CORPUS OUT keras torchvision yolo-detect yolo-segment nnunet nnunet-2d monai

It runs outside CI, in an environment of its own that has those libraries, because Ultralytics is
AGPL. Each export gets a folder in OUT: `net.onnx`, the `choices.json` that its author would fill
in, a manifest of other patients, and `answers.npz`. `compare.py` reads those folders.
"""

import csv
import json
import os
import random
import shutil
import sys
from functools import cache
from pathlib import Path

import numpy as np
import SimpleITK as sitk
import torch
from PIL import Image
from torch import nn

CORPUS, OUT = (Path(each).resolve() for each in sys.argv[1:3])
TYPES = ("glioma", "meningioma", "pituitary")
CHANNELS = ("T1c", "FLAIR")


def read(path):
    with path.open() as file:
        return list(csv.DictReader(file))


@cache
def rows_of(source, split):
    splits = read(Path(__file__).parents[3] / "bench/splits.csv")
    patients = {row["patient_id"] for row in splits if row["split"] == split}
    rows = [row for row in read(CORPUS / source / "manifest.csv") if row["patient_id"] in patients]
    for row in rows:
        row |= {name: row[name] and CORPUS / source / row[name] for name in ("image", "mask")}
    return random.Random(0).sample(rows, len(rows))


def keep(name, rows, answers, **choices):
    """Write all of an export's folder but the network, and return that file's path."""
    folder = OUT / name
    folder.mkdir(parents=True, exist_ok=True)
    columns = ("case_id", "patient_id", "image", "mask", "label", "sequence")
    with (folder / "manifest.csv").open("w") as file:
        table = csv.DictWriter(file, columns, extrasaction="ignore")
        table.writeheader()
        table.writerows(rows)
    np.savez_compressed(folder / "answers.npz", **answers)
    (folder / "choices.json").write_text(json.dumps(choices))
    return folder / "net.onnx"


def fit(network, batches, loss):
    optimizer = torch.optim.Adam(network.parameters(), 3e-3)
    for images, truth in batches:
        optimizer.zero_grad()
        loss(network(images), truth).backward()
        optimizer.step()
    return network.eval()


def train_keras():
    """Three classes, channels last, values from 0 to 255, and the softmax inside."""
    os.environ["KERAS_BACKEND"] = "torch"
    import keras
    from keras import layers

    def pictures(rows):
        loaded = (keras.utils.load_img(row["image"], target_size=(64, 64)) for row in rows)
        return np.stack([keras.utils.img_to_array(each) for each in loaded])

    keras.utils.set_random_seed(0)
    blocks = [layers.Conv2D(width, 3, 2, activation="relu") for width in (8, 16, 32)]
    head = [layers.Flatten(), layers.Dense(3, activation="softmax")]
    model = keras.Sequential([keras.Input((64, 64, 3)), layers.Rescaling(1 / 255), *blocks, *head])
    model.compile("adam", "sparse_categorical_crossentropy")
    train, rows = rows_of("cheng", "train"), rows_of("cheng", "validation")[:60]
    truth = np.array([TYPES.index(row["label"]) for row in train])
    model.fit(pictures(train), truth, epochs=6, verbose=0)
    scores = model.predict(pictures(rows), verbose=0)
    path = keep(
        "keras",
        rows,
        {row["case_id"]: each for row, each in zip(rows, scores, strict=True)},
        labels={f"{name}_tumor": name for name in TYPES},
        sequences=["T1c"],
        framing="stretch",
        interpolation="nearest",
        max_value=255,
    )
    model.export(str(path), format="onnx", verbose=False)


def train_torchvision():
    """Four classes, logits, ImageNet's centre crop and means, and the weights in a second file."""
    from torchvision import transforms

    mean, std, names = [0.485, 0.456, 0.406], [0.229, 0.224, 0.225], [*TYPES, "none"]
    steps = [transforms.Resize(80), transforms.CenterCrop(70), transforms.ToTensor()]
    prepare = transforms.Compose([*steps, transforms.Normalize(mean, std)])

    def pictures(rows):
        return torch.stack([prepare(Image.open(row["image"]).convert("RGB")) for row in rows])

    def some(split, count):
        # Only the agreement is measured, so plain T1 may pass for contrast T1.
        free = [row | {"sequence": "T1c"} for row in rows_of("ixi", split)[: count // 3]]
        return rows_of("cheng", split)[:count] + free

    train, rows = some("train", 900), some("validation", 45)
    images, truth = pictures(train), torch.tensor([names.index(row["label"]) for row in train])
    blocks = [nn.Sequential(nn.Conv2d(a, b, 3, 2), nn.ReLU()) for a, b in ((3, 8), (8, 16))]
    network = nn.Sequential(*blocks, nn.AvgPool2d(4), nn.Flatten(), nn.Linear(256, 4))
    draws = torch.randint(len(train), (400, 32))
    fit(network, ((images[each], truth[each]) for each in draws), nn.CrossEntropyLoss())
    scores = network(pictures(rows)).softmax(1).detach().numpy()
    answers = {row["case_id"]: each for row, each in zip(rows, scores, strict=True)}
    choices = {"framing": "centre", "interpolation": "pillow", "mean": mean, "std": std}
    choices |= {"activation": "softmax"}
    path = keep("torchvision", rows, answers, labels=names, sequences=["T1c"], **choices)
    torch.onnx.export(network, (images[:1],), path, external_data=True, verbose=False)


def train_yolo(task):
    """A narrow YOLOv8, exported for inputs that are not square, with and without its NMS."""
    import cv2
    import matplotlib

    work = OUT / f"work-{task}"
    (work / "Ultralytics").mkdir(parents=True, exist_ok=True)
    # With its own font and no network, Ultralytics fetches and reports nothing.
    font = Path(matplotlib.get_data_path(), "fonts/ttf/DejaVuSans.ttf")
    shutil.copy(font, work / "Ultralytics/Arial.ttf")
    os.environ |= {"YOLO_CONFIG_DIR": str(work), "YOLO_OFFLINE": "true", "YOLO_AUTOINSTALL": "0"}
    from ultralytics import YOLO
    from ultralytics.nn.tasks import yaml_model_load

    def outlined(split):
        return [row for row in rows_of("lgg", split) if row["mask"] and row["sequence"] == "FLAIR"]

    for part, rows in {"train": outlined("train")[:480], "val": outlined("train")[:4]}.items():
        for kind in ("images", "labels"):
            (work / kind / part).mkdir(parents=True, exist_ok=True)
        for row in rows:
            shutil.copy(row["image"], work / "images" / part)
            mask = cv2.imread(str(row["mask"]), cv2.IMREAD_GRAYSCALE)
            rims = cv2.findContours(mask, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)[0]
            shares = [(rim[:, 0] / mask.shape[::-1]).ravel() for rim in rims if len(rim) > 9]
            lines = "".join(f"0 {' '.join(map(str, each))}\n" for each in shares)
            (work / "labels" / part / f"{row['image'].stem}.txt").write_text(lines)
    data = {"path": str(work), "train": "images/train", "val": "images/val", "names": ["tumor"]}
    (work / "data.yaml").write_text(json.dumps(data))
    shape = yaml_model_load("yolov8n-seg.yaml" if task == "segment" else "yolov8n.yaml")
    (work / "yolov8n-narrow.yaml").write_text(
        json.dumps(shape | {"scales": {"n": [0.33, 0.125, 512]}})
    )
    model = YOLO(work / "yolov8n-narrow.yaml", task)
    model.train(
        **{"data": work / "data.yaml", "project": work, "imgsz": 96, "epochs": 12, "nbs": 16},
        **{"optimizer": "AdamW", "lr0": 0.004, "warmup_epochs": 0, "mosaic": 0, "scale": 0.1},
        **{"pretrained": False, "amp": False, "plots": False, "val": False, "workers": 0},
    )
    rows, size, answers = outlined("validation")[:60], (96, 128), {}
    for row in rows:
        (found,) = model.predict(row["image"], imgsz=size, rect=False, retina_masks=True)
        marked = np.zeros(found.orig_shape, bool)
        if found.masks is not None:
            marked = found.masks.data.any(0).numpy()
        elif task == "detect":
            for left, top, right, bottom in found.boxes.xyxy.round().int().tolist():
                marked[top:bottom, left:right] = True
        answers[row["case_id"]] = marked
    for nms in (False, True):
        path = keep(f"yolo-{task}" + "-nms" * nms, rows, answers, sequences=["FLAIR"])
        shutil.move(model.export(format="onnx", imgsz=size, nms=nms), path)


def studies(split, step=1):
    """Write each patient's slices as NIfTI volumes. In the label map, 1 is oedema and 2 is core."""
    rows, found = rows_of("brats18", split), {}
    for patient in sorted({row["patient_id"] for row in rows}):
        own = [row for row in rows if row["patient_id"] == patient]
        levels = sorted(int(row["slice_index"]) for row in own if row["sequence"] == "FLAIR")
        volumes = {"mask": np.zeros((len(levels), 240, 240), np.uint8)}
        for value, sequence in ((1, "FLAIR"), (2, "T1c")):
            slices = {int(row["slice_index"]): row for row in own if row["sequence"] == sequence}
            nearest = [slices[min(slices, key=lambda at, to=to: abs(at - to))] for to in levels]
            grey = np.stack([Image.open(row["image"]) for row in nearest])
            volumes[sequence] = np.where(grey > 8, grey, 0)  # without JPEG's noise around the head
            for labels, row in zip(volumes["mask"], nearest, strict=True):
                if row["mask"]:
                    labels[np.array(Image.open(row["mask"])) > 0] = value
        folder = found[patient] = OUT / f"studies-{step}" / patient
        folder.mkdir(parents=True, exist_ok=True)
        for name, values in volumes.items():
            image = sitk.GetImageFromArray(values[:, ::step, ::step])
            image.SetSpacing((step, step, 4))
            sitk.WriteImage(image, folder / f"{name}.nii.gz")
    return found


def study_rows(found):
    return [
        {"case_id": f"{patient}-{name}", "patient_id": patient, "sequence": name, "label": "glioma"}
        | {"image": folder / f"{name}.nii.gz", "mask": folder / "mask.nii.gz"}
        for patient, folder in found.items()
        for name in CHANNELS
    ]


def train_nnunet(configuration="3d_fullres"):
    """Overlapping regions, planned and trained by nnU-Net at 3 × 3 × 4 mm, and tried at 1 mm."""
    work, name = OUT / "work-nnunet", "Dataset001_Glioma"
    os.environ |= {f"nnUNet_{x}": str(work / x) for x in ("raw", "preprocessed", "results")}
    os.environ |= {"nnUNet_n_proc_DA": "1", "nnUNet_compile": "f"}
    from nnunetv2.experiment_planning import plan_and_preprocess_api as planning
    from nnunetv2.imageio.simpleitk_reader_writer import SimpleITKIO
    from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
    from nnunetv2.run.run_training import get_trainer_from_args

    raw, train = work / "raw" / name, studies("train", step=3)
    for kind in ("imagesTr", "labelsTr"):
        (raw / kind).mkdir(parents=True, exist_ok=True)
    for patient, folder in train.items():
        shutil.copy(folder / "mask.nii.gz", raw / "labelsTr" / f"{patient}.nii.gz")
        for number, each in enumerate(CHANNELS):
            shutil.copy(folder / f"{each}.nii.gz", raw / f"imagesTr/{patient}_{number:04}.nii.gz")
    dataset = {
        "channel_names": dict(enumerate(CHANNELS)),
        "labels": {"background": 0, "whole_tumor": [1, 2], "tumor_core": [2]},
        **{"regions_class_order": [1, 2], "numTraining": len(train), "file_ending": ".nii.gz"},
    }
    (raw / "dataset.json").write_text(json.dumps(dataset))
    planning.extract_fingerprint_dataset(1, num_processes=1)
    plans = planning.plan_experiment_dataset(1)[0]
    small = plans["configurations"][configuration]
    small["patch_size"] = [16, 32, 32][-len(small["spacing"]) :]
    network = small["architecture"]["arch_kwargs"]
    network |= {key: x[:3] for key, x in network.items() if isinstance(x, list | tuple)}
    network |= {"n_stages": 3, "features_per_stage": [8, 16, 16]}
    network["n_conv_per_stage_decoder"] = [1, 1]
    (work / "preprocessed" / name / "nnUNetPlans.json").write_text(json.dumps(plans))
    planning.preprocess_dataset(1, configurations=[configuration], num_processes=[1])
    os.environ |= {"nnUNet_n_proc_DA": "0"}
    trainer = get_trainer_from_args("1", configuration, "all", device=torch.device("cpu"))
    trainer.num_epochs, trainer.num_iterations_per_epoch = 1, 250
    trainer.num_val_iterations_per_epoch = 1
    trainer.run_training()

    predictor = nnUNetPredictor(use_mirroring=False, device=torch.device("cpu"), allow_tqdm=False)
    predictor.initialize_from_trained_model_folder(trainer.output_folder_base, ["all"])
    found, answers = studies("validation") | studies("test"), {}
    for patient, folder in found.items():
        images = SimpleITKIO().read_images([str(folder / f"{x}.nii.gz") for x in CHANNELS])
        answers[patient] = predictor.predict_single_npy_array(*images).T
    axes = "SPL"[-len(small["spacing"]) :]
    path = keep(f"nnunet-{configuration}", study_rows(found), answers, axes=axes, core_values=[2])
    for each in ("plans.json", "dataset.json"):
        shutil.copy(Path(trainer.output_folder_base, each), path.parent)
    patch = torch.zeros(1, len(CHANNELS), *small["patch_size"])
    torch.onnx.export(predictor.network.eval(), (patch,), path, verbose=False)


def train_monai():
    """A SegResNet with a softmax over background, oedema and core, on volumes turned to RAS."""
    from monai import transforms as t
    from monai.inferers import sliding_window_inference
    from monai.losses import DiceCELoss
    from monai.networks.nets import SegResNet

    keys, patch, spacing = ("image", "label"), (32, 32, 16), (3.5, 3.5, 5)
    prepare = t.Compose(
        [
            t.LoadImaged(keys, ensure_channel_first=True),
            t.Orientationd(keys, "RAS"),
            t.Spacingd(keys, spacing, mode=("bilinear", "nearest")),
        ]
    )

    def loaded(folder):
        images = [folder / f"{name}.nii.gz" for name in CHANNELS]
        study = prepare({"image": images, "label": folder / "mask.nii.gz"})
        normalize = t.NormalizeIntensity(nonzero=True, channel_wise=True)
        return study | {"input": torch.as_tensor(normalize(study["image"].numpy().copy()))}

    def batch(study):
        parts = crop(study)
        return [torch.stack([torch.tensor(part[key].numpy()) for part in parts]) for key in fed]

    fed = ("input", "label")
    crop = t.RandCropByPosNegLabeld(fed, "label", patch, num_samples=2).set_random_state(0)
    train = [loaded(folder) for folder in studies("train").values()]
    network = SegResNet(3, 8, len(CHANNELS), 3, blocks_down=(1, 1), blocks_up=(1,))
    batches = (batch(train[step % len(train)]) for step in range(150))
    fit(network, batches, DiceCELoss(to_onehot_y=True, softmax=True))
    found, answers = studies("validation") | studies("test"), {}
    for patient, folder in found.items():
        study = loaded(folder)
        with torch.no_grad():
            logits = sliding_window_inference(
                study["input"][None], patch, 1, network, overlap=0.5, mode="gaussian"
            )
        back = t.Invertd("logits", prepare, "image", nearest_interp=False)
        answers[patient] = back(study | {"logits": logits[0]})["logits"].argmax(0).numpy()
    path = keep(
        "monai",
        study_rows(found),
        answers,
        labels=["background", "edema", "core"],
        sequences=CHANNELS,
        **{"framing": "monai", "axes": "RAS", "spacing_mm": spacing, "core_values": [2]},
        **{"normalize": "zscore_nonzero", "overlap": 0.5, "blend": "gaussian"},
        activation="softmax",
    )
    torch.onnx.export(network, (torch.zeros(1, len(CHANNELS), *patch),), path, verbose=False)


if __name__ == "__main__":
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    for chosen in sys.argv[3:]:
        torch.manual_seed(0)
        library, *task = chosen.split("-")
        globals()[f"train_{library}"](*task)
