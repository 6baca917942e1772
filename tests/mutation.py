"""Seeded damage to settings, pickles and bytes, which keeps enough structure to get past the first check."""

import copy
import io
import math
import pickle
import pickletools

EXTREMES = [0, 1, -1, 2, 3, 4, 64, 1024, 1025, 2**31, 2**63, 10**30, 10**400, -(10**400), True, False, None]
EXTREMES += [0.0, -0.0, 0.5, 1e-6, 1e-45, 1e-320, 1e9, -1e9, 3e38, 1e39, 1e308, math.nan, math.inf, -math.inf]
EXTREMES += ["", ".", "a\0b", "a.\0", "\ud800", "\x1b[2J", "x" * 5000, "x" * 5000 + ".toml", "1,5"]
EXTREMES += [[], {}, [[]], [0, 0]]


def mutate_bytes(content, random):
    content = bytearray(content)
    for _ in range(random.choice([1, 1, 2, 8])):
        # Headers and directories lie at the two ends.
        start = random.randrange(len(content) + 1)
        start = random.choice([start, start % 100, max(len(content) - start % 500, 0)])
        length, source = random.choice([1, 1, 2, 4, 8, 64]), random.randrange(len(content) + 1)
        content[start : start + length * random.choice([0, 1, 1, 1])] = random.choice(
            [b"", b"\0" * length, b"\xff" * length, random.randbytes(length), content[source : source + length]]
        )
    return bytes(content)


def _places(tree):
    for key in list(tree) if isinstance(tree, dict) else range(len(tree)):
        yield tree, key
        if isinstance(tree[key], dict | list):
            yield from _places(tree[key])


def mutate_tree(tree, random, donors=()):
    """A copy of nested dicts and lists with a few changes. `donors` are like trees, to take parts from."""
    tree = copy.deepcopy(tree)
    for _ in range(random.choice([1, 1, 2, 3])):
        places = list(_places(tree)) or [(tree, "")]
        parent, key = random.choice(places)
        donor, other = random.choice(list(_places(random.choice([*donors, {"": tree}]))))
        part, value = copy.deepcopy(donor[other]), parent.get(key) if isinstance(parent, dict) else parent[key]
        match random.randrange(6):
            case 0 if key != "":
                del parent[key]
            case 1 if isinstance(parent, list):
                parent[key:key] = [copy.deepcopy(value) for _ in range(random.choice([1, 30, 300]))]
            case 1 | 2 if isinstance(parent, dict) and isinstance(other, str):
                parent[other] = part
            case 2 | 3:
                parent[key] = part
            case 4 if type(value) is float:
                parent[key] = value * random.choice([-1, 1]) * 10 ** random.uniform(-9, 9)
            case _:
                parent[key] = copy.deepcopy(random.choice(EXTREMES))
    return tree


def _pushing(value):
    """The instructions that leave `value` on the stack, and touch no memo that the rest of a pickle uses."""
    pickler = pickle.Pickler(stream := io.BytesIO(), 3)
    pickler.fast = True
    pickler.dump(value)
    return stream.getvalue()[2:-1]


def _doubling(close, times):
    """A value that holds the same part twice, which holds another twice, and so on."""
    keep, fetch = b"r\xff\xff\xff\x7f", b"j\xff\xff\xff\x7f"
    return b"K\x01" + (keep + b"0(" + fetch + fetch + close) * times


BOMBS = {
    "doubling tuple": _doubling(b"t", 60),
    "doubling list": _doubling(b"l", 60),
    "deep tuple": b")" + b"\x85" * 200_000,
    "list in itself": b"]r\xff\xff\xff\x7fj\xff\xff\xff\x7fa",
    "shape that repeats a list": _pushing(([0] * 1000, 2**31)),
}
_VALUES = [*map(_pushing, [*EXTREMES, b"", (), (2**40,), (-1,), (0, 2**40), (1,) * 70]), *BOMBS.values()]


def instructions(content):
    """The first pickle in `content` cut into its instructions, and then whatever follows it."""
    stream = io.BytesIO(content)
    starts = [start for _, _, start in pickletools.genops(stream)]
    ends = [*starts[1:], stream.tell()]
    return [content[start:end] for start, end in zip(starts, ends, strict=True)], stream.read()


def mutate_pickle(steps, random):
    steps = list(steps)
    for _ in range(random.choice([1, 1, 1, 2, 3])):
        index = random.randrange(len(steps))
        match random.randrange(8):
            case 0:
                steps[index] = random.choice([b"", steps[index] * 2, random.choice(steps)])
            case 1:
                steps[index] = mutate_bytes(steps[index], random)
            case 2 | 3:  # drop what this instruction made, for something made earlier
                steps[index] += b"0h" + bytes([random.randrange(min(index // 3 + 1, 256))])
            case _:
                steps[index] += b"0" + random.choice(_VALUES)
    return b"".join(steps)
