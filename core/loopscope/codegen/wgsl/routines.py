"""The helper functions of WGSL, where its own operators are missing or do not mean what NumPy's do.

In a template, V is the type that holds the dtype, and BITS is the dtype's width. `@name` calls another helper of the
same dtype, and `@uint64:name` one of that dtype.
"""

from ...ir import dtypes

_ANY = {"at_run_time": "(a: V) -> V { return a; }"}

# A compiler may assume that no float is a NaN, so we look at the bits.
_FLOAT = {
    "from_bits": "(bits: u32) -> V { return bitcast<V>(bits); }",
    "is_nan": "(a: V) -> bool { return (bitcast<u32>(a) & 0x7fffffffu) > 0x7f800000u; }",
    "with_sign_of": """(size: V, a: V) -> V {
    return bitcast<V>(bitcast<u32>(abs(size)) | (bitcast<u32>(a) & 0x80000000u));
}""",
    "max": "(a: V, b: V) -> V { return select(select(max(a, b), b, @is_nan(b)), a, @is_nan(a)); }",
    "min": "(a: V, b: V) -> V { return select(select(min(a, b), b, @is_nan(b)), a, @is_nan(a)); }",
    "tanh": "(a: V) -> V { return select(tanh(a), sign(a), abs(a) > 10.0); } // some drivers overflow for a large a",
    # Formula 7.1.26 of Abramowitz and Stegun, and near 0 the power series, which keeps the relative error small.
    "erf": """(a: V) -> V {
    let s = a * a;
    if (s < 0.25) { return a * (1.1283792 + s * (-0.37612638 + s * (0.11283792 + s * (-0.026866171 + s * 0.0049)))); }
    let t = 1.0 / (1.0 + 0.3275911 * abs(a));
    let tail = t * (0.2548296 + t * (-0.28449672 + t * (1.4214138 + t * (-1.4531521 + t * 1.0614054))));
    return @with_sign_of(1.0 - tail * exp(-s), a);
}""",
    "power": """(a: V, b: V) -> V { // WGSL's own is not defined for a <= 0
    if (b == 0.0 || a == 1.0) { return 1.0; }
    let is_whole = floor(b) == b;
    if (a < 0.0 && !is_whole) { return @from_bits(0x7fc00000u); }
    let size = select(pow(abs(a), b), select(0.0, @from_bits(0x7f800000u), b < 0.0), a == 0.0);
    return select(size, @with_sign_of(size, a), is_whole && floor(b * 0.5) * 2.0 != b);
}""",
    "remainder": """(a: V, b: V) -> V { // exact, by long division, where WGSL's own rounds
    let x = bitcast<u32>(abs(a));
    let y = bitcast<u32>(abs(b));
    if (y == 0u || y > 0x7f800000u || x >= 0x7f800000u) { return @from_bits(0x7fc00000u); }
    if (x < y) { return a; }
    let exponent = max(y >> 23u, 1u);
    let divisor = y - ((exponent - 1u) << 23u);
    var left = max(x >> 23u, 1u) - exponent;
    var rest = (x - ((left + exponent - 1u) << 23u)) % divisor;
    while (left > 0u) {
        rest = (rest << min(left, 8u)) % divisor;
        left -= min(left, 8u);
    }
    return @with_sign_of(f32(rest) * 0x1p-23f * bitcast<V>(exponent << 23u), a);
}""",
    "mod": """(a: V, b: V) -> V { // takes the sign of b, as in Python
    let r = @remainder(a, b);
    return select(select(r, r + b, (r < 0.0) != (b < 0.0)), @with_sign_of(0.0, b), r == 0.0);
}""",
    "floordiv": """(a: V, b: V) -> V { // agrees with the remainder, as in Python
    if (b == 0.0) { return a / b; }
    let r = @remainder(a, b);
    let q = (a - r) / b - f32(r != 0.0 && (r < 0.0) != (b < 0.0));
    return select(round(q), @with_sign_of(0.0, a / b), q == 0.0);
}""",
}
# Each rounds a float32 to the nearest half, and ties to even.
_HALF = {
    "bfloat16": """(a: V) -> V {
    let bits = bitcast<u32>(a);
    return select(bitcast<V>((bits + 0x7fffu + ((bits >> 16u) & 1u)) & 0xffff0000u), a, @float32:is_nan(a));
}""",
    "float16": """(a: V) -> V {
    let bits = bitcast<u32>(a);
    if (@float32:is_nan(a)) { return a; }
    if (abs(a) >= 65520.0) { return bitcast<V>((bits & 0x80000000u) | 0x7f800000u); }
    if (abs(a) < 0x1p-14f) { return @float32:with_sign_of(round(a * 0x1p24f) * 0x1p-24f, a); }
    return bitcast<V>((bits + 0xfffu + ((bits >> 13u) & 1u)) & 0xffffe000u);
}""",
}

_WORD = {
    "wrapped": "(a: V) -> V { return extractBits(a, 0u, BITS); }",
    "floordiv": """(a: V, b: V) -> V { // rounds down, and gives 0 for b == 0, as NumPy does
    if (b == 0 || b == -1) { return a * b; }
    let size = V(u32(abs(a)) / u32(abs(b))); // drivers disagree about dividing a negative number
    let q = select(size, -size, (a < 0) != (b < 0));
    return q - V(q * b != a && (a < 0) != (b < 0));
}""",
    "mod": "(a: V, b: V) -> V { return select(a - @floordiv(a, b) * b, V(), b == 0); }",
    "lshift": "(a: V, b: V) -> V { return select(V(), a << u32(b), u32(b) < BITS); }",
    "rshift": "(a: V, b: V) -> V { return a >> min(u32(b), 31u); }",
    "power": """(a: V, b: V) -> V {
    if (b < 0) { return select(0, select(1, a, (b & 1) == 1), abs(a) == 1); }
    return V(@uint32:power(u32(a), u32(b)));
}""",
}
_UNSIGNED_WORD = {
    "floordiv": "(a: V, b: V) -> V { return select(a / b, 0u, b == 0u); }",
    "rshift": "(a: V, b: V) -> V { return select(0u, a >> b, b < BITS); }",
    "power": """(a: V, b: V) -> V {
    var result = 1u;
    var base = a;
    for (var left = b; left > 0u; left >>= 1u) {
        if ((left & 1u) == 1u) { result *= base; }
        base *= base;
    }
    return result;
}""",
}

_PAIR = {
    "from_i32": "(a: i32) -> V { return V(u32(a), u32(a >> 31u)); }",
    "from_f32": """(a: f32) -> V {
    let high = trunc(abs(a) * 0x1p-32f);
    let size = V(u32(abs(a) - high * 0x1p32f), u32(high));
    return select(size, @neg(size), a < 0.0);
}""",
    "to_f32": """(a: V) -> f32 {
    if (a.y == 0u) { return f32(a.x); }
    let dropped = V(32u - countLeadingZeros(a.y), 0u);
    let top = @rshift(a, dropped);
    return f32(top.x | u32(any(@lshift(top, dropped) != a))) * bitcast<f32>((dropped.x + 127u) << 23u);
}""",
    "add": "(a: V, b: V) -> V { return V(a.x + b.x, a.y + b.y + u32(a.x + b.x < a.x)); }",
    "sub": "(a: V, b: V) -> V { return V(a.x - b.x, a.y - b.y - u32(a.x < b.x)); }",
    "neg": "(a: V) -> V { return @sub(V(), a); }",
    "mul": """(a: V, b: V) -> V { // the low words multiply in halves of 16 bits
    let p = V(a.x & 0xffffu, a.x >> 16u);
    let q = V(b.x & 0xffffu, b.x >> 16u);
    let middle = p.y * q.x + ((p.x * q.x) >> 16u);
    let carry = (middle >> 16u) + (((middle & 0xffffu) + p.x * q.y) >> 16u);
    return V(a.x * b.x, p.y * q.y + carry + a.x * b.y + a.y * b.x);
}""",
    "is_negative": "(a: V) -> bool { return false; }",
    "lt": "(a: V, b: V) -> bool { return a.y < b.y || (a.y == b.y && a.x < b.x); }",
    "le": "(a: V, b: V) -> bool { return !@lt(b, a); }",
    "eq": "(a: V, b: V) -> bool { return all(a == b); }",
    "ne": "(a: V, b: V) -> bool { return any(a != b); }",
    "max": "(a: V, b: V) -> V { return select(a, b, @lt(a, b)); }",
    "min": "(a: V, b: V) -> V { return select(b, a, @lt(a, b)); }",
    "abs": "(a: V) -> V { return select(a, @neg(a), @is_negative(a)); }",
    "lshift": """(a: V, b: V) -> V {
    if (b.y != 0u || b.x >= 64u) { return V(); }
    if (b.x >= 32u) { return V(0u, a.x << (b.x - 32u)); }
    return V(a.x << b.x, (a.y << b.x) | ((a.x >> 1u) >> (31u - b.x)));
}""",
    "rshift": """(a: V, b: V) -> V {
    if (b.y != 0u || b.x >= 64u) { return V(); }
    if (b.x >= 32u) { return V(a.y >> (b.x - 32u), 0u); }
    return V((a.x >> b.x) | ((a.y << 1u) << (31u - b.x)), a.y >> b.x);
}""",
    "floordiv": """(a: V, b: V) -> V { // long division, a bit at a time
    if (all(b == V())) { return V(); }
    if ((a.y | b.y) == 0u) { return V(a.x / b.x, 0u); }
    if (b.y == 0u && b.x <= 0x10000u) { // a small divisor takes 16 bits at a time
        let upper = ((a.y % b.x) << 16u) | (a.x >> 16u);
        let lower = ((upper % b.x) << 16u) | (a.x & 0xffffu);
        return V(((upper / b.x) << 16u) | (lower / b.x), a.y / b.x);
    }
    var quotient = V();
    var rest = a;
    for (var bit = 63i; bit >= 0; bit--) {
        let by = V(u32(bit), 0u);
        if (@le(b, @rshift(rest, by))) {
            rest = @sub(rest, @lshift(b, by));
            quotient |= @lshift(V(1u, 0u), by);
        }
    }
    return quotient;
}""",
    "mod": "(a: V, b: V) -> V { return select(@sub(a, @mul(@floordiv(a, b), b)), V(), all(b == V())); }",
    "power": """(a: V, b: V) -> V {
    if (@is_negative(b) && any(@abs(a) != V(1u, 0u))) { return V(); }
    var result = V(1u, 0u);
    var base = a;
    for (var left = b; any(left != V()); left = @uint64:rshift(left, V(1u, 0u))) {
        if ((left.x & 1u) == 1u) { result = @mul(result, base); }
        base = @mul(base, base);
    }
    return result;
}""",
}
_SIGNED_PAIR = {
    "is_negative": "(a: V) -> bool { return i32(a.y) < 0; }",
    "to_f32": "(a: V) -> f32 { let size = @uint64:to_f32(@abs(a)); return select(size, -size, @is_negative(a)); }",
    "lt": "(a: V, b: V) -> bool { return i32(a.y) < i32(b.y) || (a.y == b.y && a.x < b.x); }",
    "rshift": """(a: V, b: V) -> V {
    let fill = V(u32(i32(a.y) >> 31u));
    return @uint64:rshift(a ^ fill, b) ^ fill;
}""",
    "floordiv": """(a: V, b: V) -> V { // rounds down, and gives 0 for b == 0, as NumPy does
    let size = @uint64:floordiv(@abs(a), @abs(b));
    if (@is_negative(a) == @is_negative(b) || all(b == V())) { return size; }
    return select(~size, @neg(size), all(@mul(size, @abs(b)) == @abs(a)));
}""",
}


def template(name: str, dtype: str) -> str:
    """The text of a helper, from its parameters on."""
    if name in _ANY:
        return _ANY[name]
    if dtype in dtypes.FLOATS:
        return _HALF[dtype] if name == "wrapped" else _FLOAT[name]
    is_unsigned = dtypes.of(dtype).is_unsigned
    if dtypes.BYTES[dtype] == 8:
        return (_PAIR if is_unsigned else _PAIR | _SIGNED_PAIR)[name]
    return (_WORD | _UNSIGNED_WORD if is_unsigned else _WORD)[name]
