"""The tables and figures of both papers, as rows for the runner. Every number here is published, not measured."""

from typing import Any

from experiments.runner import Row

_BENCHMARKS = {
    "ModelNet40": "modelnet40:",
    "MCB-B": "mcb:",
    "OBJ_ONLY": "scanobjectnn:obj_only,",
    "OBJ_BG": "scanobjectnn:obj_bg,",
    "PB_T50_RS": "scanobjectnn:pb_t50_rs,",
    "Proteins": "protein:",
}
_BERT = "modelnet40:pointbert"
_REGULAR = ("regular",)


def _across(label: str, variant: str | None, figures: tuple, settings: dict | None = None, **fields: Any) -> list[Row]:
    """One model on each benchmark for which there is a figure. Without a variant, it is only quoted."""
    return [
        Row(f"{label}, {name}", "" if variant is None else config + variant, {"none": figure}, settings or {}, **fields)
        for (name, config), figure in zip(_BENCHMARKS.items(), figures, strict=True)
        if figure
    ]


def _both(
    label: str, config: str, aligned: float | None, rotated: float | None, settings: dict | None = None, **fields: Any
) -> Row:
    return Row(label, config, {"none": aligned, "so3": rotated}, settings or {}, **fields)


def _gpt(size: str) -> dict[str, Any]:
    recipe = {
        "optimizer": "adamw",
        "schedule": "cosine",
        "learning_rate": 1e-4,
        "last_rate": 1e-6,
        "weight_decay": 0.05,
        "decay_vectors": False,
        "clip_norm": 10.0,
        "warmup_fraction": 1 / 30,
        "epochs": 300 if size == "s" else 50,
    }
    settings = {"model.regular": f"pointgpt_{size}", "model.head_widths": (256, 256), "loss.smoothing": 0.0}
    return settings | {f"train.{key}": value for key, value in recipe.items()}


def _with_rotations(name: str, config: str, figures: dict[str, tuple]) -> list[Row]:
    rows = []
    for family, (alone, composite) in figures.items():
        variant = "" if family == "none" else f",{family}"
        rows.append(
            _both(f"PointBERT{name}, trained with {family}", f"{config},regular{variant}", *alone, pretrained=_REGULAR)
        )
        rows.append(_both(f"Composite{name}, trained with {family}", config + variant, *composite))
    return rows


def _frozen() -> list[Row]:
    """The paper gives these only as a plot."""
    tasks = {name: (config, "accuracy") for name, config in _BENCHMARKS.items() if name not in ("MCB-B", "Proteins")}
    models = {"Both": {}, "Regular": {"model.invariant": ""}, "Invariant": {"model.regular": ""}}
    return [
        Row(
            f"{label} frozen, {name}",
            f"{config}frozen",
            {"none": None},
            settings,
            score,
            tuple(branch for branch in ("regular", "invariant") if f"model.{branch}" not in settings),
        )
        for name, (config, score) in (tasks | {"ShapeNetPart": ("shapenetpart:", "instance_miou")}).items()
        for label, settings in models.items()
    ]


def _by_frames(label: str, config: str, figures: dict[str, list[tuple]], score: str) -> list[Row]:
    """`figures` holds, by rotation, one triple for each number of training frames: tested with 1, 2 and 4."""
    return [
        Row(
            f"{label}, {train} / {test} frames",
            config,
            {r: triples[i][j] for r, triples in figures.items()},
            {"model.se3.train_frames": train},
            score,
            frames=test,
        )
        for i, train in enumerate((1, 2, 4))
        for j, test in enumerate((1, 2, 4))
    ]


def _kinds_of_frames(name: str, config: str, score: str) -> list[Row]:
    kinds = {
        "Standard": ",standard",
        "Monte Carlo": ",monte_carlo",
        "Local PCA": "",
        "One global PCA frame": ",global_pca",
    }
    return [
        _both(
            f"{label}, {name}",
            config + variant,
            None,
            None,
            {} if "global" in variant else {"model.se3.train_frames": 2, "model.se3.test_frames": 4},
            score=score,
        )
        for label, variant in kinds.items()
    ]


_COMPOSITE = _across("Composite (PointMLP Elite)", "", (93.6, 95.51, 91.39, 91.05, 86.4, 89.15))
_GPT = {
    "s": (93.51, 0, 90.0, 91.6, 86.9, 0),
    "b": (93.75, 0, 95.2, 95.8, 91.9, 0),
    "l": (93.83, 0, 96.6, 97.2, 93.4, 0),
}
_QUOTED = {
    "PointNet": (90.3, 0, 79.2, 73.3, 68.0, 0),
    "PointNet++": (92.4, 0, 84.3, 82.3, 77.9, 0),
    "DeltaConv": (93.8, 0, 89.5, 89.4, 84.7, 0),
    "GPSFormer": (95.0, 0, 0, 0, 93.8, 0),
    "Point-MAE": (93.2, 0, 88.29, 90.02, 85.18, 0),
    "Point-M2AE": (93.4, 0, 88.8, 91.2, 86.4, 0),
    "ACT": (93.7, 0, 89.16, 91.22, 85.81, 0),
}

TABLES: dict[str, list[Row]] = {
    "table2": [
        *_across("RI baseline", "invariant", (90.6, 95.13, 83.4, 81.2, 79.2, 84.9)),
        *_across("PointMLP Elite", "regular", (93.03, 91.26, 87.44, 86.58, 85.74, 84.3)),
        *_COMPOSITE,
        *_across("PointBERT", "pointbert,regular", (92.86, 0, 87.3, 85.91, 81.32, 0), pretrained=_REGULAR),
        *_across("Composite (PointBERT)", "pointbert", (93.64, 0, 88.78, 88.78, 83.87, 0)),
    ],
    "table3": [
        *(row for name, figures in _QUOTED.items() for row in _across(name, None, figures)),
        *_across("DGCNN", "regular", (92.1, 0, 86.2, 82.8, 78.1, 0), {"model.regular": "dgcnn"}),
        *_across("PointMLP", "regular", (94.0, 0, 0, 0, 85.4, 0), {"model.regular": "pointmlp"}),
        *_across("PointBERT", "pointbert,regular", (92.7, 0, 88.12, 87.43, 83.07, 0), pretrained=_REGULAR),
        *(
            row
            for size, figures in _GPT.items()
            for row in _across(f"PointGPT-{size.upper()}", "regular", figures, _gpt(size), pretrained=_REGULAR)
        ),
        *(row for row in _COMPOSITE if not row.config.startswith(("mcb", "protein"))),
    ],
    "figure2": _frozen(),
    "table4": [
        *_with_rotations(
            "",
            _BERT,
            {
                "none": ((92.86, 11.15), (93.64, 50.9)),
                "k90": ((88.22, 23.44), (91.14, 87.06)),
                "k45": ((84.76, 83.49), (91.14, 91.39)),
                "so3": ((85.93, 86.49), (90.78, 90.97)),
            },
        ),
        *(
            _both(
                f"PointGPT-{size.upper()}",
                "modelnet40:regular",
                _GPT[size][0],
                rotated,
                _gpt(size),
                pretrained=_REGULAR,
            )
            for size, rotated in {"s": 14.15, "b": 16.35, "l": 17.25}.items()
        ),
        Row("Point Transformer v2, trained with so3", "", {"so3": 88.3}),
        Row("RotPredictor, trained with so3", "", {"so3": 90.2}),
    ],
    "table5": [
        Row("PointBERT", f"{_BERT},regular", {"none": 92.86}, pretrained=_REGULAR),
        Row("DGCNN", "modelnet40:dgcnn,regular", {"none": 91.61}),
        Row("PointBERT + DGCNN", _BERT, {"none": 92.6}, {"model.invariant": "dgcnn"}),
        Row("PointBERT + RI", _BERT, {"none": 93.64}),
        Row("DGCNN + RI", "modelnet40:dgcnn", {"none": 93.45}),
    ],
    "table6": [
        Row(
            f"Weights {joint}, {own}, {own}",
            _BERT,
            {"none": figure},
            {"loss.joint": joint, "loss.regular": own, "loss.invariant": own},
        )
        for joint, own, figure in ((1.0, 0.0, 93.32), (1.0, 0.5, 93.57), (0.5, 1.0, 93.41), (1.0, 1.0, 93.64))
    ],
    "table7": [
        Row("Linear branch heads", _BERT, {"none": 93.64}),
        Row("Two-layer branch heads", _BERT, {"none": 93.32}, {"model.branch_head_widths": (256,)}),
    ],
    "table8": [
        _both(fusion, _BERT, *figures, {"model.fusion": fusion})
        for fusion, figures in {
            "concatenate": (93.64, 50.9),
            "sum": (93.24, 56.43),
            "attention": (92.31, 54.57),
        }.items()
    ],
    "table9": _with_rotations(
        ", PB_T50_RS",
        "scanobjectnn:pointbert",
        {"none": ((81.32, 24.51), (83.87, 57.52)), "so3": ((66.71, 65.52), (78.97, 78.7))},
    ),
    "se3_classification": [
        *_by_frames(
            "Monte Carlo",
            "modelnet40:se3_monte_carlo",
            {
                "none": [(85.4, 84.6, 83.1), (86.2, 87.0, 87.1), (84.2, 87.4, 87.5)],
                "so3": [(78.8, 74.1, 70.1), (80.3, 82.3, 82.3), (78.4, 85.6, 86.2)],
            },
            "accuracy",
        ),
        *_by_frames(
            "Monte Carlo, trained with so3",
            "modelnet40:so3,se3_monte_carlo",
            {
                "so3": [(86.5, 85.6, 84.4), (87.1, 87.0, 87.0), (85.4, 88.3, 88.2)],
            },
            "accuracy",
        ),
        *_by_frames(
            "Local PCA",
            "modelnet40:se3",
            {
                "none": [(86.9, 86.8, 86.7), (87.9, 87.9, 87.7), (73.2, 87.6, 87.8)],
                "so3": [(85.5, 85.3, 85.3), (86.6, 86.9, 86.8), (61.4, 85.7, 86.5)],
            },
            "accuracy",
        ),
        *_by_frames(
            "Local PCA, trained with so3",
            "modelnet40:so3,se3",
            {
                "so3": [(88.7, 88.5, 88.5), (88.9, 88.7, 88.7), (59.7, 89.0, 88.7)],
            },
            "accuracy",
        ),
        _both("Standard", "modelnet40:se3,standard", 90.7, 12.3),
        Row("Standard, trained with so3", "modelnet40:so3,se3,standard", {"so3": 87.5}),
    ],
    "se3_segmentation": [
        *_by_frames(
            "Monte Carlo",
            "dfaust:monte_carlo",
            {"none": [(93.1, 93.0, 92.7), (93.8, 93.9, 93.8), (93.4, 94.2, 94.4)]},
            "pooled_accuracy",
        ),
        *_by_frames(
            "Monte Carlo",
            "dfaust:monte_carlo",
            {"none": [(87.7, 87.6, 87.2), (88.8, 89.0, 88.7), (87.9, 89.3, 89.7)]},
            "pooled_miou",
        ),
        *_by_frames(
            "Local PCA",
            "dfaust",
            {"none": [(93.8, 93.9, 93.9), (94.3, 94.4, 94.5), (32.6, 92.4, 95.0)]},
            "pooled_accuracy",
        ),
        *_by_frames(
            "Local PCA", "dfaust", {"none": [(88.9, 88.9, 89.0), (89.7, 89.9, 89.9), (21.6, 86.8, 90.8)]}, "pooled_miou"
        ),
        Row("Standard", "dfaust:standard", {"none": 85.3}, score="pooled_accuracy"),
        Row("Standard", "dfaust:standard", {"none": 74.5}, score="pooled_miou"),
    ],
    "se3_global_local": [
        *_kinds_of_frames("classification", "modelnet40:se3", "accuracy"),
        *_kinds_of_frames("segmentation", "dfaust:", "pooled_miou"),
    ],
}
