"""PyTorch's side of speed.py: lamr_torch.py as it stands, and the jobs that it lacks, tuned in the same way."""

import argparse
import functools

import lamr_torch
import torch
import torch.nn.functional as F
from lamr_torch import DEVICE, SIZE, adaptation_loss, augment, build, make_step, prototypes
from speed_protocol import (
    EPISODES,
    HEADS,
    QUERIES,
    SET_SIZE,
    STEPS,
    TRAINING_BATCH,
    VIEWS,
    WAY,
    XEML_IMAGES,
    XEML_QUERIES,
    XEML_SHOT,
    XEML_WAY,
    Inputs,
    Measure,
    all_steps,
    seconds,
    serve,
)
from torch import Tensor, nn

CPU = DEVICE == "cpu"
autocast = functools.partial(torch.autocast, DEVICE, torch.bfloat16, cache_enabled=False)


def episode(_: Inputs, shot: int = 5, backbone: bool = False) -> Measure:
    args = argparse.Namespace(shot=shot, backbone=backbone, heads=HEADS, steps=STEPS, tuned=True)
    run = lamr_torch.episode(args)

    def with_steps(steps: int) -> None:
        args.steps = steps
        run()

    return all_steps(with_steps, sample=CPU)


def stage1(_: Inputs) -> Measure:
    steps = 1 if CPU else 50
    run = lamr_torch.pretrain(argparse.Namespace(batch=TRAINING_BATCH, steps=steps, tuned=True))
    return lambda: seconds(run) / steps


def cached(_: Inputs, shot: int) -> Measure:
    """Our algorithm: each image's views are embedded once, and episodes are batched. Scaled up from a few batches."""
    model, _ = build(HEADS, tuned=True)
    model.eval().requires_grad_(False)
    chunk, together, count = (25, 1, WAY * shot) if CPU else (400, 1000 // (WAY * shot), WAY * shot)
    images = torch.rand(chunk, 3, SIZE, SIZE, device=DEVICE)

    @torch.compile
    def embed(images: Tensor) -> Tensor:
        with autocast():
            return model.backbone(augment(images).contiguous(memory_format=torch.channels_last)).flatten(2).mT

    bank = embed(images).repeat(VIEWS, 1, 1)
    views = bank[torch.randint(len(bank), (VIEWS, together, count))]
    queries = bank[torch.randint(len(bank), (together, WAY * QUERIES))]
    members = torch.eye(WAY, device=DEVICE).repeat_interleave(shot, 0)
    pretrained = model.projections.transpose(0, 1).flatten(1, 2)[:, None]  # [projection, 1, head x out, in]
    first, second = (nn.Parameter(weights.repeat(together, 1, 1)) for weights in pretrained)
    proxies = nn.Parameter(torch.randn(together, HEADS, count, 640, device=DEVICE))
    current = views[0].clone()
    optimizer = torch.optim.SGD([first, second, proxies], lr=0.003, momentum=0.9, fused=True)

    def features(cells: Tensor) -> Tensor:
        with autocast():
            both = (cells.flatten(1, 2) @ first.mT) * (cells.flatten(1, 2) @ second.mT)
        return both.view(together, cells.shape[1], -1, HEADS, 640).mean(2).transpose(1, 2).float()

    step = make_step(lambda: adaptation_loss(features(current), proxies, members), optimizer, tuned=True)

    def episodes() -> None:
        with torch.no_grad():
            first.copy_(pretrained[0])
            second.copy_(pretrained[1])
            proxies.copy_(features(views[0]))
            for state in optimizer.state.values():
                state["momentum_buffer"].zero_()
        for index in range(STEPS):
            current.copy_(views[index % VIEWS])
            step()
        with torch.no_grad():
            (F.normalize(features(queries), dim=-1) @ prototypes(proxies, members).mT).sum(1).argmax(-1).cpu()

    def embedding() -> None:
        [embed(images) for _ in range(10)][-1].sum().item()

    return lambda: seconds(embedding) * SET_SIZE * (VIEWS + 1) / (10 * chunk) + seconds(episodes) * EPISODES / together


def xeml(_: Inputs) -> Measure:
    """Conv-5 and the Euclidean prototype loss, on one episode that is already on the device."""
    layers: list[nn.Module] = []
    for channels in (3, 512, 512, 512, 512):
        layers += [nn.Conv2d(channels, 512, 3, padding=1, bias=False), nn.BatchNorm2d(512), nn.MaxPool2d(2), nn.ReLU()]
    model = nn.Sequential(*layers, nn.Flatten()).to(DEVICE, memory_format=torch.channels_last)
    images = torch.rand(XEML_IMAGES, 3, 64, 64, device=DEVICE).contiguous(memory_format=torch.channels_last)
    labels = torch.arange(XEML_WAY, device=DEVICE).repeat_interleave(XEML_QUERIES)

    def loss() -> Tensor:
        with autocast():
            support, queries = model(images).float().tensor_split([XEML_WAY * XEML_SHOT])
        means = support.view(XEML_WAY, XEML_SHOT, -1).mean(1)
        return F.cross_entropy(-(queries[:, None] - means).square().sum(-1), labels)

    step = make_step(loss, torch.optim.SGD(model.parameters(), 0.0005, fused=True), tuned=True)
    steps = 1 if CPU else 100

    def run() -> None:
        for _ in range(steps):
            step()
        model[0].weight.sum().item()

    return lambda: seconds(run) / steps


def hub(inputs: Inputs) -> Measure:
    """From uint8 images in host memory to the last class token's nearest prototype."""
    import transformers

    model = transformers.AutoModel.from_pretrained(inputs.hub).eval().to(DEVICE, torch.bfloat16)
    count, batch = (25, 5) if CPU else (2000, 100)
    frames = torch.randint(256, (count, 224, 224, 3), dtype=torch.uint8)
    means = torch.randn(WAY, model.config.hidden_size, device=DEVICE)

    @torch.compile
    def classify(frames: Tensor) -> Tensor:
        pixels = (frames.permute(0, 3, 1, 2) / 255 - 0.45) / 0.225
        return (F.normalize(model(pixels.bfloat16()).pooler_output.float()) @ means.T).argmax(1)

    @torch.no_grad()
    def run() -> None:
        torch.cat([classify(part.to(DEVICE, non_blocking=True)) for part in frames.split(batch)]).cpu()

    return lambda: seconds(run) / count


if __name__ == "__main__":
    torch.backends.cudnn.benchmark = True
    deep = functools.partial(episode, backbone=True)
    jobs = {"episode": episode, "deep": deep, "stage1": stage1, "cached": cached, "xeml": xeml, "hub": hub}
    serve(jobs, f"PyTorch {torch.__version__}", CPU)
