"""Seeded random programs of several objects, whose results depend on how every name is bound."""

import random

from kit.compilers import CLANG, GCC, c

OBJECTS, VARIABLES, FUNCTIONS = 4, 12, 10
WEAK = "__attribute__((weak))"
HIDDEN = '__attribute__((visibility("hidden")))'
FLAGS = ["", "-ffunction-sections -fdata-sections", "-fno-plt", "-g", "-fvisibility=hidden"]


def random_program(seed, levels=(0, 1, 2, 3)):
    """Objects in link order. Object N exports `runN(x)`, which also changes the program's state."""
    chance = random.Random(seed)
    declarations = [f"{WEAK} extern uint64_t gen_absent;"]
    # Each object has its own variable of this name.
    parts = [[f"static uint64_t gen_own = {chance.getrandbits(16)};"] for _ in range(OBJECTS)]
    for index in range(VARIABLES):
        declarations.append(_add_variable(chance, parts, f"gen_v{index}"))
    for index in range(FUNCTIONS):
        declarations.append(_add_function(chance, parts, index))
    priorities = iter(chance.sample(range(101, 60_000), 2 * OBJECTS))
    for number, part in enumerate(parts):
        for turn, priority in enumerate([f"({next(priorities)})", f"({next(priorities)})", ""]):
            part.append(
                f"__attribute__((constructor{priority})) static void gen_init{turn}(void) "
                f"{{ uint64_t x = {number}; {_statements(chance, FUNCTIONS)} gen_own ^= x; }}"
            )
        table = ", ".join(f"gen_f{index}" for index in chance.sample(range(FUNCTIONS), FUNCTIONS))
        part.append(f"static uint64_t (*volatile gen_table[])(uint64_t) = {{{table}}};")
        part.append(f"EXPORT(run{number}) {{ return gen_table[ARG(0) % {FUNCTIONS}](ARG(0)); }}")
    objects = [
        c(
            "\n".join(declarations + part),
            f"-O{chance.choice(levels)} -fPIC -fcommon {chance.choice(FLAGS)}",
            chance.choice([GCC, CLANG]),
        )
        for part in parts
    ]
    return chance.sample(objects, OBJECTS)


def results(module):
    return [module[f"run{number}"](x) for x in range(2 * FUNCTIONS) for number in range(OBJECTS)]


def _add_variable(chance, parts, name):
    """Defines the name in one or more parts, and returns its declaration."""
    first, *others = chance.sample(parts, chance.randint(1, 3))
    if chance.random() < 0.2:
        first.append(f"__thread uint64_t {name} = {chance.getrandbits(16)};")
        return f"extern __thread uint64_t {name};"
    strong, weak, common = "uint64_t {0} = {1};", WEAK + " uint64_t {0} = {1};", "uint64_t {0};"
    first.append(chance.choice([strong, weak, common]).format(name, chance.getrandbits(16)))
    for part in others:
        part.append(chance.choice([weak, common]).format(name, chance.getrandbits(16)))
    return f"{chance.choice(['', HIDDEN])} extern uint64_t {name};"


def _add_function(chance, parts, index):
    signature = f"uint64_t gen_f{index}(uint64_t x)"
    for copy, part in enumerate(chance.sample(parts, chance.randint(1, 3))):
        binding = WEAK if copy or chance.random() < 0.4 else ""
        part.append(f"{binding} {signature} {{ {_statements(chance, index)} return x; }}")
    return f"{chance.choice(['', HIDDEN])} {signature};"


def _statements(chance, callable_count):
    """Calls go only to lower-numbered functions, so that every program ends."""
    steps = [
        f"x = x * 31 + gen_v{chance.randrange(VARIABLES)};",
        f"gen_v{chance.randrange(VARIABLES)} += x ^ {chance.getrandbits(16)};",
        "x += gen_own++ + (&gen_absent != 0);",
    ]
    if callable_count:
        steps.append(f"x ^= gen_f{chance.randrange(callable_count)}(x + 1);")
    return " ".join(chance.sample(steps, len(steps)))
