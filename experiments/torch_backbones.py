"""Each backbone's classifier in plain PyTorch, as a baseline for `experiments.benchmark`. Needs only PyTorch.

    python experiments/torch_backbones.py dgcnn --batch 32

Modules have the authors' names, so the same weights load, and the tests check them against the same reference outputs.
Clouds are taken to be in farthest-point order, which makes sampling free here.
"""

import argparse
import itertools
import json
import math
import statistics
import time
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional as f

CLASSES = 40


class Norm(nn.BatchNorm1d):
    """Over the last axis."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.flatten(0, -2)).view_as(x)


def unit(inputs: int, width: int, bias: bool = True) -> list[nn.Module]:
    return [nn.Linear(inputs, width, bias), Norm(width), nn.ReLU(inplace=True)]


def head(*widths: int) -> nn.Sequential:
    layers = [[*unit(inputs, width), nn.Dropout(0.5)] for inputs, width in itertools.pairwise(widths)]
    return nn.Sequential(*itertools.chain(*layers), nn.Linear(widths[-1], CLASSES))


def holder(**modules: nn.Module) -> nn.ModuleDict:
    return nn.ModuleDict(modules)


def gather(values: Tensor, indices: Tensor) -> Tensor:
    rows = indices + values.shape[1] * torch.arange(len(values), device=values.device)[:, None, None]
    return values.flatten(0, 1).index_select(0, rows.flatten()).unflatten(0, indices.shape)


@torch.no_grad()
def nearest(queries: Tensor, points: Tensor, k: int) -> Tensor:
    return torch.cdist(queries, points).topk(k, largest=False).indices


class Residual(nn.Module):
    def __init__(self, width: int, hidden: int) -> None:
        super().__init__()
        self.net1, self.net2 = (
            nn.Sequential(*unit(width, hidden, False)),
            nn.Sequential(*unit(hidden, width, False)[:2]),
        )

    def forward(self, x: Tensor) -> Tensor:
        return (x + self.net2(self.net1(x))).relu_()


class PointMLP(nn.Module):
    def __init__(
        self, widths: tuple = (64, 128, 256, 512, 1024), blocks: tuple = (2, 2, 2, 2), shrink: int = 1
    ) -> None:
        super().__init__()
        self.embedding, self.classifier = (
            holder(net=nn.Sequential(*unit(3, widths[0], False))),
            head(widths[-1], 512, 256),
        )
        self.local_grouper_list, self.pre_blocks_list, self.pos_blocks_list = (nn.ModuleList() for _ in range(3))
        for (inputs, width), count in zip(itertools.pairwise(widths), blocks, strict=True):
            pre, post = (nn.Sequential(*(Residual(width, width // shrink) for _ in range(count))) for _ in range(2))
            affine = {"affine_alpha": torch.ones(inputs), "affine_beta": torch.zeros(inputs)}
            self.local_grouper_list.append(nn.ParameterDict(affine))
            self.pre_blocks_list.append(
                holder(transfer=holder(net=nn.Sequential(*unit(2 * inputs, width, False))), operation=pre)
            )
            self.pos_blocks_list.append(holder(operation=post))

    def forward(self, points: Tensor, normals: Tensor) -> Tensor:
        x = self.embedding.net(points)
        for affine, pre, post in zip(self.local_grouper_list, self.pre_blocks_list, self.pos_blocks_list, strict=True):
            count = x.shape[1]
            own = x[:, : count // 2, None]
            delta = gather(x, nearest(points[:, : count // 2], points[:, :count], 24)) - own
            delta = affine.affine_alpha * delta / (delta.std((1, 2, 3), keepdim=True) + 1e-5) + affine.affine_beta
            x = post.operation(
                pre.operation(pre.transfer.net(torch.cat([delta, own.expand_as(delta)], -1))).max(2).values
            )
        return self.classifier(x.max(1).values)


class DGCNN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for index, (inputs, width) in enumerate([(6, 64), (128, 64), (128, 128), (256, 256), (512, 1024)], 1):
            self.add_module(f"conv{index}", nn.Sequential(*unit(inputs, width, False)[:2], nn.LeakyReLU(0.2, True)))
        self.linear1, self.linear2, self.linear3 = (
            nn.Linear(2048, 512, False),
            nn.Linear(512, 256),
            nn.Linear(256, CLASSES),
        )
        self.bn6, self.bn7 = Norm(512), Norm(256)

    def forward(self, points: Tensor, normals: Tensor) -> Tensor:
        x, outputs = points, []
        for layer in (self.conv1, self.conv2, self.conv3, self.conv4):
            delta = gather(x, nearest(x, x, 20)) - x[:, :, None]
            x = layer(torch.cat([delta, x[:, :, None].expand_as(delta)], -1)).max(2).values
            outputs.append(x)
        x = self.conv5(torch.cat(outputs, -1))
        x = torch.cat([x.max(1).values, x.mean(1)], -1)
        for linear, norm in ((self.linear1, self.bn6), (self.linear2, self.bn7)):
            x = f.dropout(f.leaky_relu(norm(linear(x)), 0.2), 0.5, self.training)
        return self.linear3(x)


def dot(a: Tensor, b: Tensor) -> Tensor:
    return (a * b).sum(-1)


class RIConv(nn.Module):
    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.prev_mlp_convs = nn.ModuleList([nn.Linear(8, 32), nn.Linear(32, 64)])
        self.prev_mlp_bns = nn.ModuleList([Norm(32), Norm(64)])
        self.mlp_convs, self.mlp_bns = nn.ModuleList([nn.Linear(64 + inputs, width)]), nn.ModuleList([Norm(width)])

    def forward(
        self, cloud: Tensor, features: Tensor | None, rows: Tensor, centres: Tensor, axes: Tensor, origins: Tensor
    ) -> Tensor:
        offsets, axes = gather(cloud[..., :3], rows) - centres[:, :, None], axes[:, :, None]
        flat = offsets - dot(offsets, axes)[..., None] * axes
        directions = f.normalize(flat, dim=-1)
        reference = directions.take_along_dim(flat.norm(dim=-1).argmax(2)[..., None, None], 2)
        turn = dot(torch.linalg.cross(directions, reference), axes)
        side = turn.sign() * (turn.abs() > 1e-6)
        side[..., 0] = 1
        keys, order = (side * dot(directions, reference) + side - 1).sort(dim=2, descending=True, stable=True)
        rows = rows.gather(2, order)
        there, normal = gather(cloud, rows).split(3, -1)
        offsets, along, previous = (
            there - origins[:, :, None],
            f.normalize(there - there.roll(1, 2), dim=-1),
            normal.roll(1, 2),
        )
        outward, steps = f.normalize(offsets, dim=-1), keys - keys.roll(1, 2)
        steps[..., 0] = -3 - keys[..., -1]
        angles = [dot(normal, other).clamp(-1 + 1e-7, 1 - 1e-7).acos() for other in (axes, previous)]
        own = [offsets.norm(dim=-1), steps, dot(outward, axes), dot(outward, normal), angles[0]]
        x = torch.stack([*own, dot(along, normal), dot(along, previous), angles[1]], -1)
        for linear, norm in zip(self.prev_mlp_convs, self.prev_mlp_bns, strict=True):
            x = norm(linear(x)).relu_()
        x = x if features is None else torch.cat([x, gather(features, rows)], -1)
        return self.mlp_bns[0](self.mlp_convs[0](x)).relu_().max(2).values


class RIConvPP(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        for index, sizes in enumerate(itertools.pairwise((0, 32, 64, 128, 256, 512))):
            self.add_module(f"sa{index}", RIConv(*sizes))
        self.fc1, self.fc2, self.fc3 = nn.Linear(512, 256), nn.Linear(256, 128), nn.Linear(128, CLASSES)
        self.bn1, self.bn2 = Norm(256), Norm(128)

    def forward(self, points: Tensor, normals: Tensor) -> Tensor:
        cloud, x = torch.cat([points, normals], -1), None
        for level, layer in enumerate((self.sa0, self.sa1, self.sa2, self.sa3)):
            centres, axes = cloud[:, : cloud.shape[1] // 2].split(3, -1)
            x = layer(cloud, x, nearest(centres, cloud[..., :3], 8 << level), centres, axes, centres)
            cloud = cloud[:, : centres.shape[1]]
        centroid = centres.mean(1, keepdim=True)
        offsets = centres - centroid
        lengths = offsets.norm(dim=-1, keepdim=True)
        axis = torch.linalg.eigh(offsets.mT @ (offsets * (lengths.amax(1, keepdim=True) - lengths)))[1][:, None, :, 0]
        axis = axis * dot(axis, offsets.take_along_dim(lengths.argmax(1, keepdim=True), 1)).sign()[..., None]
        rows = torch.arange(cloud.shape[1], device=cloud.device).expand(len(cloud), 1, -1)
        x = self.sa4(cloud, x, rows, centroid, axis, torch.zeros_like(centroid))[:, 0]
        for linear, norm in ((self.fc1, self.bn1), (self.fc2, self.bn2)):
            x = f.dropout(norm(linear(x)).relu(), 0.4, self.training)
        return self.fc3(x)


class PatchEncoder(nn.Module):
    def __init__(self, hidden: tuple, width: int) -> None:
        super().__init__()
        units = itertools.chain(*(unit(*sizes) for sizes in itertools.pairwise((3, *hidden[:-1]))))
        self.first_conv = nn.Sequential(*units, nn.Linear(*hidden[-2:]))
        self.second_conv = nn.Sequential(*unit(2 * hidden[-1], 2 * hidden[-1]), nn.Linear(2 * hidden[-1], width))

    def forward(self, points: Tensor, centres: Tensor) -> Tensor:
        x = self.first_conv(gather(points, nearest(centres, points, 32)) - centres[:, :, None])
        return self.second_conv(torch.cat([x.max(2, keepdim=True).values.expand_as(x), x], -1)).max(2).values


def attend(qkv: Tensor, causal: bool) -> Tensor:
    """With heads of 64."""
    split = qkv.unflatten(-1, (3, -1, 64)).permute(2, 0, 3, 1, 4)
    return f.scaled_dot_product_attention(*split, is_causal=causal).transpose(1, 2).flatten(2)


def prepend(x: Tensor, *tokens: Tensor) -> Tensor:
    return torch.cat([torch.stack(tokens).expand(len(x), -1, -1), x], 1)


class PointBERT(nn.Module):
    def __init__(self, width: int = 384) -> None:
        super().__init__()
        self.encoder, self.reduce_dim, self.norm = (
            PatchEncoder((128, 256), 256),
            nn.Linear(256, width),
            nn.LayerNorm(width),
        )
        self.cls_token, self.cls_pos = nn.Parameter(torch.zeros(width)), nn.Parameter(torch.randn(width))
        self.pos_embed = nn.Sequential(nn.Linear(3, 128), nn.GELU(), nn.Linear(128, width))
        self.cls_head_finetune = nn.Sequential(
            nn.Linear(2 * width, 256), nn.ReLU(), nn.Dropout(0.5), nn.Linear(256, CLASSES)
        )
        blocks = (
            holder(
                norm1=nn.LayerNorm(width),
                attn=holder(qkv=nn.Linear(width, 3 * width, False), proj=nn.Linear(width, width)),
                norm2=nn.LayerNorm(width),
                mlp=holder(fc1=nn.Linear(width, 4 * width), fc2=nn.Linear(4 * width, width)),
            )
            for _ in range(12)
        )
        self.blocks = holder(blocks=nn.ModuleList(blocks))

    def forward(self, points: Tensor, normals: Tensor) -> Tensor:
        centres = points[:, : points.shape[1] // 16]
        x = prepend(self.reduce_dim(self.encoder(points, centres)), self.cls_token)
        positions = prepend(self.pos_embed(centres), self.cls_pos)
        for block in self.blocks.blocks:
            x = x + positions
            x = x + block.attn.proj(attend(block.attn.qkv(block.norm1(x)), False))
            x = x + block.mlp.fc2(f.gelu(block.mlp.fc1(block.norm2(x))))
        x = self.norm(x)
        return self.cls_head_finetune(torch.cat([x[:, 0], x[:, 1:].max(1).values], -1))


class PointGPT(nn.Module):
    def __init__(self, width: int = 384, depth: int = 12, hidden: tuple = (128, 256)) -> None:
        super().__init__()
        self.encoder = PatchEncoder(hidden, width)
        self.cls_token, self.cls_pos, self.sos_pos = (nn.Parameter(torch.zeros(width)) for _ in range(3))
        layers = (
            holder(
                ln_1=nn.LayerNorm(width),
                attn=nn.MultiheadAttention(width, width // 64),
                ln_2=nn.LayerNorm(width),
                mlp=nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width)),
            )
            for _ in range(depth)
        )
        norms = {name: nn.LayerNorm(width) for name in ("ln_f", "cls_norm")}
        self.blocks = holder(layers=nn.ModuleList(layers), cls_head_finetune=head(2 * width, 256, 256), **norms)
        self.blocks.sos = nn.Parameter(torch.randn(width))

    def forward(self, points: Tensor, normals: Tensor) -> Tensor:
        centres = points[:, : points.shape[1] // 16]
        distances, clouds = torch.cdist(centres, centres), torch.arange(len(points), device=points.device)
        path = [torch.zeros_like(clouds)]
        while len(path) < centres.shape[1]:
            distances[clouds, :, path[-1]] = math.inf
            path.append(distances[clouds, path[-1]].argmin(1))
        centres, width = centres[clouds[:, None], torch.stack(path, 1)], len(self.cls_token)
        waves = torch.stack([(2 * math.pi * centres).sin(), (2 * math.pi * centres).cos()], -1)
        positions = prepend(f.pad(waves.tile(width // 6).flatten(2), (0, width % 6)), self.cls_pos, self.sos_pos)
        x = prepend(self.encoder(points, centres), self.blocks.sos, self.cls_token)
        for block in self.blocks.layers:
            x = block.ln_1(x + positions)
            x = x + block.attn.out_proj(attend(f.linear(x, block.attn.in_proj_weight, block.attn.in_proj_bias), True))
            x = x + block.mlp(block.ln_2(x))
        x = self.blocks.cls_norm(self.blocks.ln_f(x))
        return self.blocks.cls_head_finetune(torch.cat([x[:, 1], x[:, 2:].max(1).values], -1))


MODELS: dict[str, Callable[[], nn.Module]] = {
    "pointmlp": PointMLP,
    "pointmlp_elite": partial(PointMLP, (32, 64, 128, 256, 256), (1, 1, 2, 1), 4),
    "dgcnn": DGCNN,
    "riconvpp": RIConvPP,
    "pointbert": PointBERT,
    "pointgpt_s": PointGPT,
    "pointgpt_b": partial(PointGPT, 768, 12, (256, 512, 1024)),
    "pointgpt_l": partial(PointGPT, 1024, 24, (256, 512, 1024)),
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("model", choices=MODELS)
    parser.add_argument("--batch", type=int, default=32)
    parser.add_argument("--points", type=int, default=1024)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--compile", action="store_true")
    args = parser.parse_args()
    torch.set_default_device(args.device)
    model = MODELS[args.model]()
    forward = torch.compile(model) if args.compile else model
    points, normals = torch.randn(2, args.batch, args.points, 3)
    inputs, labels = (points, f.normalize(normals, dim=-1)), torch.randint(CLASSES, (args.batch,))
    optimizer = torch.optim.SGD(model.parameters(), 1e-3, momentum=0.9)

    def step() -> Tensor:
        optimizer.zero_grad()
        (loss := f.cross_entropy(forward(*inputs), labels)).backward()
        optimizer.step()
        return loss

    def seconds(run: Callable[[], Tensor]) -> float:
        started = time.perf_counter()
        run().sum().item()  # Waits for the device.
        return time.perf_counter() - started

    train = [seconds(step) for _ in range(4)]
    model.eval()
    with torch.no_grad():
        infer = [seconds(lambda: forward(*inputs)) for _ in range(4)]
    print(json.dumps({"train_seconds": statistics.median(train[1:]), "infer_seconds": statistics.median(infer[1:])}))


if __name__ == "__main__":
    main()
