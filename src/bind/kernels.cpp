// The confs that Python's planners build.
#include "bind/bind.hpp"
#include "bind/confs.hpp"
#include "jit/emulated_fma.hpp"
#include "kernels/amx_gemm.hpp"
#include "kernels/depthwise.hpp"
#include "kernels/elementwise.hpp"
#include "kernels/gemm.hpp"
#include "kernels/pad.hpp"
#include "kernels/pooling.hpp"
#include "kernels/prelu_backward.hpp"
#include "kernels/row.hpp"
#include "kernels/stagger.hpp"
#include "kernels/transpose.hpp"
#include "kernels/winograd_dst.hpp"
#include "kernels/winograd_src.hpp"

namespace pyonednn {

void bind_kernels(nanobind::module_& module) {
  bind_conf<OperandConf>(module, "OperandConf");
  bind_conf<IntegerStep>(module, "IntegerStep");
  bind_conf<BinaryStep>(module, "BinaryStep");
  bind_conf<EltwiseStep>(module, "EltwiseStep");
  bind_conf<StoreConf>(module, "StoreConf");
  bind_conf<EpilogueConf>(module, "EpilogueConf");
  bind_conf<TilingConf>(module, "TilingConf");
  bind_conf<Tap>(module, "Tap");
  bind_conf<WindowsConf>(module, "WindowsConf");
  bind_conf<StaggeredSegment>(module, "StaggeredSegment")
      .def_prop_ro("capacity", &StaggeredSegment::capacity)
      .def_prop_ro("added_offset", &StaggeredSegment::added_offset)
      .def_prop_ro("has_couples", &StaggeredSegment::has_couples)
      .def_prop_ro("list_offset", &StaggeredSegment::list_offset)
      .def_prop_ro("nbytes", &StaggeredSegment::bytes);
  module.attr("EMULATED_FMA_REGISTERS") = emulated_fma_registers;
  module.attr("EPILOGUE_REGISTERS") = epilogue_registers;
  module.attr("GEMM_UNROLL") = gemm_unroll;
  module.attr("MOST_WINDOW_ROWS") = most_window_rows;
  module.attr("ROW_LANES") = row_lanes;
  module.attr("ROW_CHAIN") = row_chain;
  module.attr("STAGGERED_PANELS") = staggered_panels;
  module.attr("MOST_STAGGERED_TERMS") = StaggeredSegment::most_terms;

  bind_kernel<AmxGemmConf>(module, "AmxGemmConf");
  bind_kernel<DepthwiseConf>(module, "DepthwiseConf");
  bind_kernel<ElementwiseConf>(module, "ElementwiseConf");
  bind_kernel<GemmConf>(module, "GemmConf");
  bind_kernel<PadConf>(module, "PadConf");
  bind_kernel<PoolingConf>(module, "PoolingConf");
  bind_kernel<PreluBackwardConf>(module, "PreluBackwardConf");
  bind_kernel<RowConf>(module, "RowConf");
  bind_kernel<StaggerConf>(module, "StaggerConf");
  bind_kernel<TransposeConf>(module, "TransposeConf");
  bind_kernel<WinogradDstConf>(module, "WinogradDstConf");
  bind_kernel<WinogradSrcConf>(module, "WinogradSrcConf");
}

}  // namespace pyonednn
