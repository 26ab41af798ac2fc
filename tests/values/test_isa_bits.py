"""The emulator keeps its own account of the ISAs, which must agree with the library's."""

import pyonednn as dnn
from emulator import ISA_BITS


def test_the_library_and_the_emulator_give_each_isa_the_same_bits():
    assert {isa: isa.features for isa in dnn.Isa} == ISA_BITS
