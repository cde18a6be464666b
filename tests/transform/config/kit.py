import json

from tests.support import parse

BLOCKS = """g (float[N,4] x) => (float[N,4] y) <float[4] w = {1, 2, 3, 4}> {
    ["stem"] a = Abs(x)
    ["one/Neg"] b = Neg(a)
    ["one/half"] half = Constant<value = float {0.5}>()
    ["one/Mul"] c = Mul(b, half)
    ["one/Add"] d = Add(c, a)
    ["unused"] dead = Exp(c)
    ["two/Mul"] e = Mul(d, w)
    ["two/Tanh"] f = Tanh(e)
    ["head"] y = Sigmoid(f)
}"""


def blocks():
    return parse(BLOCKS)


def points(starts, ends, **more):
    return {"id": "it", "match_kind": "points", "instances": {"start_points": starts, "end_points": ends}, **more}


def scope(*scopes, **more):
    return {"id": "it", "match_kind": "scope", "instances": list(scopes), **more}


def saved(folder, *entries):
    path = folder / "config.json"
    path.write_text(json.dumps(entries, indent=2))
    return path
