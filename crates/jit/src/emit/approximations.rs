//! The approximate functions, from the recipes that the interpreter follows too.

use softwarp_float::approx::{self, Arith};
use softwarp_ir::ops::Approximation;

use super::Emitter;
use super::text::{Function, I32, Ty, Value};

impl Emitter<'_> {
    pub(super) fn approximate(&mut self, function: Approximation, bits: Value) -> Value {
        if function == Approximation::Ex2 && self.cpu.avx512 && bits.ty.lanes != 0 {
            return self.ex2_by_scaling(bits);
        }
        function.compute(&mut Recipe(&mut self.f, bits.ty), bits)
    }

    /// The bits of the recipe, with an AVX-512 instruction for its range reduction and one for its scaling.
    /// A NaN is left to be mended, as other arithmetic's is.
    fn ex2_by_scaling(&mut self, bits: Value) -> Value {
        let x = self.f.as_float(bits);
        let power = self.by_register(&[x], |this, x| {
            let (x, every_lane) = (x[0], Ty::int(16).constant(u64::MAX));
            let (to_nearest, default_mode) = (I32.constant(8), I32.constant(4));
            let call = |f: &mut Function, name, a, b| {
                f.call(
                    &format!("x86.avx512.mask.{name}.ps.512"),
                    Some(x.ty),
                    &[a, b, x, every_lane, default_mode],
                )
            };
            let f = &mut this.f;
            let fraction = call(f, "reduce", x, to_nearest);
            let (whole, fraction) = (f.binary("fsub", x, fraction), f.as_int(fraction));
            let power = approx::ex2_fraction(&mut Recipe(f, fraction.ty), fraction);
            let power = f.as_float(power);
            call(f, "scalef", power, whole)
        });
        self.f.as_int(power)
    }
}

/// Emits the shared recipes for approximate functions, on values of one type.
struct Recipe<'a>(&'a mut Function, Ty);

impl Recipe<'_> {
    fn on_floats<const N: usize>(
        &mut self,
        operands: [Value; N],
        emit: impl FnOnce(&mut Function, [Value; N]) -> Value,
    ) -> Value {
        let floats = operands.map(|bits| self.0.as_float(bits));
        let result = emit(self.0, floats);
        self.0.as_int(result)
    }
}

macro_rules! steps {
    ($($name:ident($($operand:ident),*) => |$this:ident| $code:expr;)*) => {$(
        fn $name(&mut self, $($operand: Value),*) -> Value {
            let $this = self;
            $code
        }
    )*};
}

impl Arith for Recipe<'_> {
    type Value = Value;
    type Condition = Value;

    steps! {
        add(a, b) => |this| this.on_floats([a, b], |f, [a, b]| f.binary("fadd", a, b));
        sub(a, b) => |this| this.on_floats([a, b], |f, [a, b]| f.binary("fsub", a, b));
        mul(a, b) => |this| this.on_floats([a, b], |f, [a, b]| f.binary("fmul", a, b));
        div(a, b) => |this| this.on_floats([a, b], |f, [a, b]| f.binary("fdiv", a, b));
        fma(a, b, c) => |this| this.on_floats([a, b, c], |f, all| f.intrinsic("fma", &all));
        sqrt(a) => |this| this.on_floats([a], |f, all| f.intrinsic("sqrt", &all));
        round(a) => |this| this.on_floats([a], |f, all| f.intrinsic("nearbyint", &all));
        less(a, b) => |this| this.on_floats([a, b], |f, [a, b]| f.fcmp("olt", a, b));
        equal(a, b) => |this| this.on_floats([a, b], |f, [a, b]| f.fcmp("oeq", a, b));
        int_to_float(a) => |this| this.on_floats([], |f, []| f.cast("sitofp", a, a.ty.floats(32)));
        int_add(a, b) => |this| this.0.binary("add", a, b);
        int_sub(a, b) => |this| this.0.binary("sub", a, b);
        and(a, b) => |this| this.0.binary("and", a, b);
        xor(a, b) => |this| this.0.binary("xor", a, b);
        select(condition, then, otherwise) => |this| this.0.select(condition, then, otherwise);
    }

    fn constant(&mut self, bits: u32) -> Value {
        self.1.constant(bits.into())
    }

    fn shift_left(&mut self, a: Value, count: u32) -> Value {
        self.0.binary("shl", a, u64::from(count))
    }

    fn shift_right_signed(&mut self, a: Value, count: u32) -> Value {
        self.0.binary("ashr", a, u64::from(count))
    }
}
