//! Which family lifts each opcode from sm_70 on, apart from jumps, which are in `control`.

use softwarp_ir::Format::{F32, F64};
use softwarp_ir::address::Space;
use softwarp_ir::ops::{Order, Scope, SyncOp};

use super::float::Arithmetic::{Add, Multiply, MultiplyAdd};
use super::{Lifted, Lifter, Refusal};

impl Lifter<'_> {
    /// An instruction of the uniform datapath means what its plain twin does, in other registers.
    pub fn volta(&mut self, opcode: &str) -> Lifted {
        match opcode {
            "IADD3" | "UIADD3" => self.add(3),
            "IADD" => self.add(2),
            "LEA" | "ULEA" => self.shift_and_add(),
            "IMAD" | "UIMAD" => self.multiply_add(),
            "IABS" | "UIABS" => self.absolute(),
            "UIMNMX" => self.minimum_or_maximum(),
            "ISETP" | "UISETP" => self.set_predicates(),
            "VIADD" | "UVIADD" => self.add_packed(),
            "VIMNMX" | "UVIMNMX" => self.extreme_packed(false, 2),
            "VIMNMX3" => self.extreme_packed(false, 3),
            "VIADDMNMX" => self.extreme_packed(true, 2),
            "VABSDIFF" => self.absolute_difference(),
            "VABSDIFF4" => self.absolute_differences(),
            "IDP" => self.dot_product(),
            "I2I" | "UI2I" => self.narrow(),
            "I2IP" | "UI2IP" => self.narrow_and_pack(),

            "UMOV" => self.move_value(),
            "USEL" => self.select(),
            "UPRMT" => self.permute(),
            "LOP3" | "ULOP3" => self.logic(),
            "PLOP3" | "UPLOP3" => self.predicate_logic(),
            "USHF" => self.funnel_shift(),
            "SGXT" | "USGXT" => self.extend(),
            "BMSK" | "UBMSK" => self.mask(),
            "UFLO" => self.find_leading_one(),
            "UPOPC" => self.count_ones(),
            "BREV" | "UBREV" => self.reverse(),
            "UP2UR" => self.predicates_to_register(),
            "UR2UP" => self.register_to_predicates(),
            "RPCMOV" => self.move_return_pointer(),

            "UFADD" => self.float_arithmetic(Add, F32),
            "UFMUL" => self.float_arithmetic(Multiply, F32),
            "UFFMA" => self.float_arithmetic(MultiplyAdd, F32),
            "FADD2" => self.paired_arithmetic(Add),
            "FMUL2" => self.paired_arithmetic(Multiply),
            "FFMA2" => self.paired_arithmetic(MultiplyAdd),
            "UFMNMX" => self.float_minimum_or_maximum(F32, 2),
            "FMNMX3" => self.float_minimum_or_maximum(F32, 3),
            "FSEL" | "UFSEL" => self.select_float(),
            "UFSET" => self.set_from_floats(F32),
            "UFSETP" => self.set_float_predicates(F32),
            "FHADD" => self.mixed_arithmetic(Add),
            "FHFMA" => self.mixed_arithmetic(MultiplyAdd),
            "HADD2" => self.half_arithmetic(Add),
            "HMUL2" => self.half_arithmetic(Multiply),
            "HFMA2" => self.half_arithmetic(MultiplyAdd),
            "HMNMX2" => self.half_minimum_or_maximum(2),
            "VHMNMX" => self.half_minimum_or_maximum(3),
            "HSET2" => self.set_from_halves(),
            "HSETP2" => self.set_half_predicates(),
            "UI2F" | "I2FP" | "UI2FP" => self.integer_to_float(),
            "UF2I" => self.float_to_integer(),
            "UF2F" => self.float_to_float(),
            "FRND" | "UFRND" => self.round_to_integral(),
            "F2FP" => self.pack_floats(),
            "F2IP" | "UF2IP" => self.floats_to_bytes(),

            "STG" => self.store(Space::Global),
            "ULDC" | "LDCU" => self.load_from_bank(),
            "QSPC" => self.query_space(),
            "ATOMG" => self.atomic(Space::Global, true),
            "ATOMS" => self.atomic(Space::Shared, true),
            "RED" | "REDG" => self.atomic(Space::Global, false),
            "FENCE" => {
                self.require_flags(&["VIEW", "ASYNC"])?;
                self.hints(&["S", "G"]);
                self.fence(Order::AcquireRelease, Scope::Block);
                Ok(())
            }
            "LDGSTS" => self.copy_to_shared(),
            "UBLKCP" => self.copy_in_bulk(),
            "UBLKRED" => self.reduce_in_bulk(),
            "UMEMSETS" => self.clear_in_bulk(),
            "UGETNEXTWORKID" => self.try_to_cancel(),
            "USTGR" | "UREDGR" => self.once_per_warp(|lifter| {
                lifter.fence(Order::Release, Scope::System);
                if opcode == "USTGR" {
                    lifter.store(Space::Global)
                } else {
                    lifter.atomic(Space::Global, false)
                }
            }),
            "UBLKPF" => self.prefetch_in_bulk(),
            "STAS" => self.store_and_signal(false),
            "REDAS" => self.store_and_signal(true),
            "LDGDEPBAR" => self.commit_copies(false),
            "UTMACMDFLUSH" => self.commit_copies(true),
            "DEPBAR" => self.wait_for_copies(),
            "ARRIVES" => self.arrive_after_copies(),
            "SYNCS" => self.shared_barrier(),

            "S2UR" => self.read_special(false),
            "CS2R" | "CS2UR" => {
                let is_pair = !self.flag("32");
                self.read_special(is_pair)
            }
            "WARPSYNC" => self.synchronize_warp(),
            "VOTEU" => self.vote(),
            "MATCH" => self.match_lanes(),
            "REDUX" | "CREDUX" => self.reduce(),
            "UCGABAR_ARV" => self.synchronize(SyncOp::ClusterArrive),
            "UCGABAR_WAIT" => self.synchronize(SyncOp::ClusterWait),
            "YIELD" => self.synchronize(SyncOp::Yield),
            "NANOSLEEP" => {
                self.hints(&["WARP", "SYNCS"]);
                self.word()?;
                self.synchronize(SyncOp::Yield)
            }

            "HMMA" if self.sm < 80 && self.flag("884") => self.multiply_quads(),
            "HMMA" | "QMMA" => self.multiply_floats(),
            "IMMA" => self.multiply_integers(),
            "BMMA" => self.multiply_bits(),
            "DMMA" => self.multiply_doubles(),
            "LDSM" => self.load_matrices(),
            "STSM" => self.store_matrices(),
            "MOVM" if self.flag("U4TO8") => self.widen_nibbles(),
            "MOVM" => self.transpose(),

            // Engines bring lanes back together by the order of the blocks.
            "BSSY" | "BSYNC" | "BREAK" => {
                self.hints(&["RECONVERGENT", "RELIABLE"]);
                self.predicate_or(softwarp_ir::Operand::TRUE)?;
                self.barrier_register()?;
                if opcode == "BSSY" { self.count(1 << 32).map(drop) } else { Ok(()) }
            }
            "BMOV" => self.move_barrier(),
            "ENDCOLLECTIVE" => {
                self.members = None;
                Ok(())
            }
            // Faults are reported at once, and a grid starts only after the one before has ended.
            "ERRBAR" | "CGAERRBAR" | "PREEXIT" | "ACQBULK" => Ok(()),
            // Every thread has all the registers that it can name.
            "USETMAXREG" => {
                self.hints(&["DEALLOC", "TRY_ALLOC", "CTAPOOL"]);
                let granted = self.optional_predicate_result()?;
                self.write_with(granted, |_| softwarp_ir::Operand::TRUE)?;
                self.count(257).map(drop)
            }
            "PMTRIG" => self.count(1 << 16).map(drop),
            _ => self.common(opcode),
        }
    }

    /// The opcodes that read the same on Kepler.
    pub fn common(&mut self, opcode: &str) -> Lifted {
        match opcode {
            "NOP" => Ok(()),
            "MOV" => self.move_value(),
            "SEL" => self.select(),
            "PRMT" => self.permute(),
            "SHF" => self.funnel_shift(),
            "FLO" => self.find_leading_one(),
            "POPC" => self.count_ones(),
            "P2R" => self.predicates_to_register(),
            "R2P" => self.register_to_predicates(),
            "IMNMX" => self.minimum_or_maximum(),

            "FADD" => self.float_arithmetic(Add, F32),
            "FMUL" => self.float_arithmetic(Multiply, F32),
            "FFMA" => self.float_arithmetic(MultiplyAdd, F32),
            "DADD" => self.float_arithmetic(Add, F64),
            "DMUL" => self.float_arithmetic(Multiply, F64),
            "DFMA" => self.float_arithmetic(MultiplyAdd, F64),
            "FMNMX" => self.float_minimum_or_maximum(F32, 2),
            "FSET" => self.set_from_floats(F32),
            "FSETP" => self.set_float_predicates(F32),
            "DSETP" => self.set_float_predicates(F64),
            "FCHK" => self.check_division(),
            "MUFU" => self.special_function(),
            "I2F" => self.integer_to_float(),
            "F2I" => self.float_to_integer(),
            "F2F" => self.float_to_float(),

            "LD" => self.load(Space::Generic),
            "LDG" => self.load(Space::Global),
            "LDL" => self.load(Space::Local),
            "LDS" => self.load(Space::Shared),
            "LDC" => self.load_from_bank(),
            "ST" => self.store(Space::Generic),
            "STL" => self.store(Space::Local),
            "STS" => self.store(Space::Shared),
            "ATOM" => self.atomic(Space::Generic, true),
            "MEMBAR" => self.memory_barrier(),
            "CCTL" => self.cache_control(),

            "S2R" => self.read_special(false),
            "SHFL" => self.shuffle(),
            "VOTE" => self.vote(),
            "BAR" => self.barrier(),
            "B2R" => self.barrier_result(),
            _ => Err(Refusal::default()),
        }
    }
}
