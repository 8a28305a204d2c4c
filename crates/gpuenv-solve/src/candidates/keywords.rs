//! The words by which a build string, a feature or a flag names the hardware that it is for.

use gpuenv_model::Accelerator;

use crate::cuda_range::range_in_build_string;

const CPU_WORDS: [&str; 5] = ["cpu", "nocuda", "cudaNone", "cuda_None", "nogpu"];

const ACCELERATOR_WORDS: [(&str, Accelerator); 3] = [
    ("rocm", Accelerator::Rocm),
    ("vulkan", Accelerator::Vulkan),
    ("sycl", Accelerator::Sycl),
];

/// Every word for CPU or CUDA has a `u`, and most build strings have none. This quick test spares
/// them the search for each word.
fn may_name_cpu_or_cuda(text: &str) -> bool {
    text.contains('u')
}

pub(crate) fn says_cpu(text: &str) -> bool {
    may_name_cpu_or_cuda(text) && CPU_WORDS.iter().any(|word| text.contains(word))
}

pub(crate) fn says_cuda(text: &str) -> bool {
    if !may_name_cpu_or_cuda(text) {
        return false;
    }
    if text.contains("cuda") || range_in_build_string(text).is_some() {
        return true;
    }
    // `gpu` means CUDA unless another accelerator is named beside it.
    text.contains("gpu") && other_accelerator(text).is_none()
}

/// The accelerator other than CUDA that a build string names.
pub(super) fn other_accelerator(build: &str) -> Option<Accelerator> {
    ACCELERATOR_WORDS
        .into_iter()
        .find(|(word, _)| build.contains(word))
        .map(|(_, accelerator)| accelerator)
}

pub(super) fn is_cuda_flag(flag: &str) -> bool {
    flag.split(':').next() == Some("cuda")
}
