//! cuBLAS's gemm and gemv families: the functions that are recorded, and their parameters.

/// Gives `$then` each list of parameters and the functions that have it, named as in `cublas_api.h`.
/// Every parameter is an integer or a pointer, so each takes one register or one word of the stack.
#[rustfmt::skip]
macro_rules! functions {
    ($then:ident) => {
        $then! {
            [handle trans m n alpha A lda x incx beta y incy]
                cublasSgemv_v2 cublasSgemv_v2_64 cublasDgemv_v2 cublasDgemv_v2_64 cublasCgemv_v2
                cublasCgemv_v2_64 cublasZgemv_v2 cublasZgemv_v2_64;
            [handle trans m n alpha Aarray lda xarray incx beta yarray incy batchCount]
                cublasSgemvBatched cublasSgemvBatched_64 cublasDgemvBatched cublasDgemvBatched_64
                cublasCgemvBatched cublasCgemvBatched_64 cublasZgemvBatched cublasZgemvBatched_64
                cublasHSHgemvBatched cublasHSHgemvBatched_64 cublasHSSgemvBatched
                cublasHSSgemvBatched_64 cublasTSTgemvBatched cublasTSTgemvBatched_64
                cublasTSSgemvBatched cublasTSSgemvBatched_64;
            [handle trans m n alpha A lda strideA x incx stridex beta y incy stridey batchCount]
                cublasSgemvStridedBatched cublasSgemvStridedBatched_64 cublasDgemvStridedBatched
                cublasDgemvStridedBatched_64 cublasCgemvStridedBatched cublasCgemvStridedBatched_64
                cublasZgemvStridedBatched cublasZgemvStridedBatched_64 cublasHSHgemvStridedBatched
                cublasHSHgemvStridedBatched_64 cublasHSSgemvStridedBatched
                cublasHSSgemvStridedBatched_64 cublasTSTgemvStridedBatched
                cublasTSTgemvStridedBatched_64 cublasTSSgemvStridedBatched
                cublasTSSgemvStridedBatched_64;
            [handle transa transb m n k alpha A lda B ldb beta C ldc]
                cublasSgemm_v2 cublasSgemm_v2_64 cublasDgemm_v2 cublasDgemm_v2_64 cublasCgemm_v2
                cublasCgemm_v2_64 cublasCgemm3m cublasCgemm3m_64 cublasZgemm_v2 cublasZgemm_v2_64
                cublasZgemm3m cublasZgemm3m_64 cublasHgemm cublasHgemm_64;
            [handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc]
                cublasCgemm3mEx cublasCgemm3mEx_64 cublasSgemmEx cublasSgemmEx_64 cublasCgemmEx
                cublasCgemmEx_64;
            [handle transa transb m n k alpha A Atype lda B Btype ldb beta C Ctype ldc computeType
            algo]
                cublasGemmEx cublasGemmEx_64;
            [handle transa transb m n k alpha Aarray lda Barray ldb beta Carray ldc batchCount]
                cublasHgemmBatched cublasHgemmBatched_64 cublasSgemmBatched cublasSgemmBatched_64
                cublasDgemmBatched cublasDgemmBatched_64 cublasCgemmBatched cublasCgemmBatched_64
                cublasCgemm3mBatched cublasCgemm3mBatched_64 cublasZgemmBatched
                cublasZgemmBatched_64;
            [handle transa transb m n k alpha A lda strideA B ldb strideB beta C ldc strideC
            batchCount]
                cublasHgemmStridedBatched cublasHgemmStridedBatched_64 cublasSgemmStridedBatched
                cublasSgemmStridedBatched_64 cublasDgemmStridedBatched cublasDgemmStridedBatched_64
                cublasCgemmStridedBatched cublasCgemmStridedBatched_64 cublasCgemm3mStridedBatched
                cublasCgemm3mStridedBatched_64 cublasZgemmStridedBatched
                cublasZgemmStridedBatched_64;
            [handle transa transb m n k alpha Aarray Atype lda Barray Btype ldb beta Carray Ctype
            ldc batchCount computeType algo]
                cublasGemmBatchedEx cublasGemmBatchedEx_64;
            [handle transa transb m n k alpha A Atype lda strideA B Btype ldb strideB beta C Ctype
            ldc strideC batchCount computeType algo]
                cublasGemmStridedBatchedEx cublasGemmStridedBatchedEx_64;
        }
    };
}
#[cfg(feature = "shim")]
pub(crate) use functions;

/// How the library's file name starts.
#[cfg(feature = "shim")]
pub const LIBRARY: &str = "libcublas";
/// How the version of its symbols starts. The major version follows.
#[cfg(feature = "shim")]
pub const SYMBOL_VERSION: &[u8] = b"libcublas.so.";
/// `CUBLAS_STATUS_NOT_INITIALIZED`.
#[cfg(feature = "shim")]
pub const NOT_INITIALIZED: u32 = 1;

#[cfg(feature = "tool")]
pub use signatures::*;

#[cfg(feature = "tool")]
mod signatures {
    macro_rules! signatures {
        ($([$($parameter:ident)*] $($name:ident)*;)*) => {
            const SIGNATURES: &[(&[&str], &[&str])] =
                &[$((&[$(stringify!($name)),*], &[$(stringify!($parameter)),*])),*];
        };
    }
    functions!(signatures);

    /// The names of a function's parameters.
    pub fn parameters(function: &str) -> Option<&'static [&'static str]> {
        SIGNATURES.iter().find(|(names, _)| names.contains(&function)).map(|(_, list)| *list)
    }

    /// The bytes in an element of an input or of the output, where the function's name tells.
    pub fn element_size(function: &str, is_output: bool) -> Option<u64> {
        let (letters, _) = function.strip_prefix("cublas")?.split_once("gem")?;
        // Three letters stand for the inputs, the arithmetic and the output.
        match if is_output { letters.chars().last()? } else { letters.chars().next()? } {
            'H' | 'T' => Some(2),
            'S' => Some(4),
            'D' | 'C' => Some(8),
            'Z' => Some(16),
            _ => None,
        }
    }

    /// The name and size of a `cudaDataType` that these functions take.
    pub fn data_type(code: u32) -> Option<(&'static str, u64)> {
        Some(match code {
            0 => ("CUDA_R_32F", 4),
            1 => ("CUDA_R_64F", 8),
            2 => ("CUDA_R_16F", 2),
            3 => ("CUDA_R_8I", 1),
            4 => ("CUDA_C_32F", 8),
            5 => ("CUDA_C_64F", 16),
            6 => ("CUDA_C_16F", 4),
            7 => ("CUDA_C_8I", 2),
            10 => ("CUDA_R_32I", 4),
            14 => ("CUDA_R_16BF", 2),
            15 => ("CUDA_C_16BF", 4),
            _ => return None,
        })
    }

    /// The name of a `cublasOperation_t`.
    pub fn operation(code: u32) -> Option<&'static str> {
        ["CUBLAS_OP_N", "CUBLAS_OP_T", "CUBLAS_OP_C"].get(code as usize).copied()
    }
}
