// The kernels, a row each: the enumerator, the name, the family, the arity, the cost, the flags, and any other fields
// of `KernelInfo`. Their order means nothing. `kernel.h` includes this file once for the enum and once for the rows.
//
// Kernels have NumPy's meaning, NaN, infinities and signed zeros included. The caller has checked shapes and dtypes.
// Six serve derivatives, in which -0 is a strong zero: one that stays zero whatever multiplies it.

// Every input has the output's shape (broadcast through zero strides) and, unless noted, its dtype.
KERNEL(Copy,       "copy",       Elementwise, 1, simple, quiet, .gives = Gives::Other)  // From any dtype to any other.
KERNEL(Negative,   "negative",   Elementwise, 1, simple, quiet)
KERNEL(Sign,       "sign",       Elementwise, 1, simple, quiet)
KERNEL(Abs,        "abs",        Elementwise, 1, simple, quiet, .gives = Gives::Real)
KERNEL(Imag,       "imag",       Elementwise, 1, simple, quiet, .gives = Gives::Real)  // Complex only.
KERNEL(Conjugate,  "conjugate",  Elementwise, 1, simple, quiet)  // Complex only.
KERNEL(Invert,     "invert",     Elementwise, 1, simple, quiet)  // Bitwise; logical on bool.

// These take no integers.
KERNEL(Floor,      "floor",      Elementwise, 1, simple, quiet)
KERNEL(Ceil,       "ceil",       Elementwise, 1, simple, quiet)
KERNEL(Trunc,      "trunc",      Elementwise, 1, simple, quiet)
KERNEL(Rint,       "rint",       Elementwise, 1, simple, quiet)
KERNEL(Sqrt,       "sqrt",       Elementwise, 1, 2 * simple, domain)
KERNEL(Exp,        "exp",        Elementwise, 1, vector_maths, range, .library = {::exp, ::expf})
KERNEL(Expm1,      "expm1",      Elementwise, 1, vector_maths, range, .library = {::expm1, ::expm1f})
KERNEL(Log,        "log",        Elementwise, 1, vector_maths, pole, .library = {::log, ::logf})
KERNEL(Log1p,      "log1p",      Elementwise, 1, vector_maths, pole, .library = {::log1p, ::log1pf})
KERNEL(Sin,        "sin",        Elementwise, 1, vector_maths, domain, .library = {::sin, ::sinf})
KERNEL(Cos,        "cos",        Elementwise, 1, vector_maths, domain, .library = {::cos, ::cosf})
KERNEL(Tan,        "tan",        Elementwise, 1, 2 * vector_maths, domain, .library = {::tan, ::tanf})
KERNEL(Asin,       "asin",       Elementwise, 1, library_call, domain, .library = {::asin, ::asinf})
KERNEL(Acos,       "acos",       Elementwise, 1, library_call, domain, .library = {::acos, ::acosf})
KERNEL(Atan,       "atan",       Elementwise, 1, 2 * vector_maths, bounded, .library = {::atan, ::atanf})
KERNEL(Sinh,       "sinh",       Elementwise, 1, 2 * vector_maths, range, .library = {::sinh, ::sinhf})
KERNEL(Cosh,       "cosh",       Elementwise, 1, 2 * vector_maths, range, .library = {::cosh, ::coshf})
KERNEL(Tanh,       "tanh",       Elementwise, 1, vector_maths, bounded, .library = {::tanh, ::tanhf})
KERNEL(Asinh,      "asinh",      Elementwise, 1, library_call, bounded, .library = {::asinh, ::asinhf})
KERNEL(Acosh,      "acosh",      Elementwise, 1, library_call, domain, .library = {::acosh, ::acoshf})
KERNEL(Atanh,      "atanh",      Elementwise, 1, library_call, pole, .library = {::atanh, ::atanhf})
KERNEL(Erf,        "erf",        Elementwise, 1, 2 * vector_maths, bounded, .library = {::erf, ::erff})
KERNEL(Exp2,       "exp2",       Elementwise, 1, library_call / 2, range, .library = {::exp2, ::exp2f})
KERNEL(Log2,       "log2",       Elementwise, 1, library_call / 2, pole, .library = {::log2, ::log2f})
KERNEL(Log10,      "log10",      Elementwise, 1, library_call, pole, .library = {::log10, ::log10f})
KERNEL(Cbrt,       "cbrt",       Elementwise, 1, library_call, bounded, .library = {::cbrt, ::cbrtf})
KERNEL(Erfc,       "erfc",       Elementwise, 1, library_call, bounded, .library = {::erfc})
KERNEL(Erfcx,      "erfcx",      Elementwise, 1, 2 * library_call, range)
KERNEL(Gamma,      "gamma",      Elementwise, 1, 4 * library_call, any_flag)
KERNEL(LogGamma,   "log_gamma",  Elementwise, 1, 2 * library_call, any_flag)
KERNEL(NormalQuantile, "normal_quantile", Elementwise, 1, 4 * library_call, any_flag)
// 1 - tanh(x)^2, which keeps its digits where the tangent is almost 1.
KERNEL(TanhSlope,  "tanh_slope", Elementwise, 1, vector_maths, any_flag)

// On bool, Add is `or` and Multiply is `and`. An integer to a negative power throws ValueError.
KERNEL(Add,        "add",        Elementwise, 2, simple, arithmetic)
KERNEL(Subtract,   "subtract",   Elementwise, 2, simple, arithmetic)
KERNEL(Multiply,   "multiply",   Elementwise, 2, simple, arithmetic)
KERNEL(Maximum,    "maximum",    Elementwise, 2, simple, quiet)
KERNEL(Minimum,    "minimum",    Elementwise, 2, simple, quiet)
KERNEL(FloorDivide, "floor_divide", Elementwise, 2, library_call, any_flag)
KERNEL(Remainder,  "remainder",  Elementwise, 2, library_call, any_flag)
KERNEL(Power,      "power",      Elementwise, 2, library_call / 4, any_flag, .fails = Fails::OnIntegers)
KERNEL(Fmod,       "fmod",       Elementwise, 2, library_call, any_flag)
KERNEL(Gcd,        "gcd",        Elementwise, 2, 4 * library_call, quiet)

// These take no integers.
KERNEL(Divide,     "divide",     Elementwise, 2, 2 * simple, any_flag)
KERNEL(Atan2,      "atan2",      Elementwise, 2, library_call, bounded)
KERNEL(CopySign,   "copysign",   Elementwise, 2, simple, quiet)
KERNEL(NextAfter,  "next_after", Elementwise, 2, library_call / 2, any_flag)
KERNEL(Polygamma,  "polygamma",  Elementwise, 2, 4 * library_call, any_flag)  // (order, x), floats.
// (shape, draw): how a draw from a gamma distribution moves with its shape.
KERNEL(GammaSlope, "gamma_slope", Elementwise, 2, 20 * library_call, any_flag)
KERNEL(Complex,    "complex",    Elementwise, 2, simple, quiet, .gives = Gives::Complex)  // (real, imaginary).
// (g, v): -0 where g is, and otherwise v + 0. Where g is -0, v must be zero or NaN, as a product with g is.
KERNEL(Gate,       "gate",       Elementwise, 2, simple, any_flag)

// Integers; the first three take bool too.
KERNEL(And,        "and",        Elementwise, 2, simple, quiet)
KERNEL(Or,         "or",         Elementwise, 2, simple, quiet)
KERNEL(Xor,        "xor",        Elementwise, 2, simple, quiet)
KERNEL(ShiftLeft,  "shift_left", Elementwise, 2, 4 * simple, quiet)
KERNEL(ShiftRight, "shift_right", Elementwise, 2, 4 * simple, quiet)

KERNEL(Equal,      "equal",      Elementwise, 2, simple, quiet, .gives = Gives::Bool)
KERNEL(NotEqual,   "not_equal",  Elementwise, 2, simple, quiet, .gives = Gives::Bool)
KERNEL(Less,       "less",       Elementwise, 2, simple, quiet, .gives = Gives::Bool)
KERNEL(LessEqual,  "less_equal", Elementwise, 2, simple, quiet, .gives = Gives::Bool)
KERNEL(Where,      "where",      Elementwise, 3, simple, quiet, .first_input = DType::Bool)

// (key, float64 parameters): one float64 draw for each key.
KERNEL(GammaDraw,  "gamma_draw", Elementwise, 2, 6 * library_call, any_flag, .first_input = DType::Int64)
KERNEL(PoissonDraw, "poisson_draw", Elementwise, 2, 12 * library_call, any_flag, .first_input = DType::Int64)
KERNEL(BinomialDraw, "binomial_draw", Elementwise, 3, 20 * library_call, any_flag, .first_input = DType::Int64)
// (key, counter), int64: Threefry-2x32 with 20 rounds, low word first.
KERNEL(Threefry,   "threefry",   Elementwise, 2, library_call / 2, quiet)

// The output has the input's rank, with extent 1 on the reduced axes. A StrongSum is inexact and starts from -0, so it
// is -0 if all its terms are. On bool, Max is `any` and Min is `all`. ArgMax and ArgMin reduce at most one axis.
KERNEL(StrongSum,  "strong_sum", Reduction, 1, simple, any_flag, .combiner = Kernel::Add)
KERNEL(Sum,        "sum",        Reduction, 1, simple, arithmetic, .combiner = Kernel::Add)
KERNEL(Product,    "product",    Reduction, 1, 10 * simple, arithmetic, .combiner = Kernel::Multiply)
KERNEL(Max,        "max",        Reduction, 1, simple, quiet, .combiner = Kernel::Maximum, .picks = true)
KERNEL(Min,        "min",        Reduction, 1, simple, quiet, .combiner = Kernel::Minimum, .picks = true)
KERNEL(ArgMax,     "argmax",     Reduction, 1, 10 * simple, quiet, .gives = Gives::Position, .picks = true)
KERNEL(ArgMin,     "argmin",     Reduction, 1, 10 * simple, quiet, .gives = Gives::Position, .picks = true)

// (..., m, k) by (..., k, n) into (..., m, n). All three have one rank, one dtype and the same batch extents.
KERNEL(Matmul,     "matmul",     Matmul, 2, simple, arithmetic)
// Inexact: the StrongSum of the products, each gated by its left factor.
KERNEL(StrongMatmul, "strong_matmul", Matmul, 2, simple, any_flag)
// The same, and a product is also -0 where its right factor is.
KERNEL(BothStrongMatmul, "both_strong_matmul", Matmul, 2, simple, any_flag)

// A one-dimensional output receives 0, 1, 2, ...
KERNEL(Iota,       "iota",       Iota, 0, simple, quiet, .gives = Gives::Position)

// These work along the last axis. All arrays have one rank and the same other extents.
KERNEL(CumSum,     "cumsum",     Scan, 1, 10 * simple, any_flag, .combiner = Kernel::Add)
KERNEL(CumProduct, "cumproduct", Scan, 1, 10 * simple, any_flag, .combiner = Kernel::Multiply)
KERNEL(CumMax,     "cummax",     Scan, 1, 10 * simple, quiet, .combiner = Kernel::Maximum)
KERNEL(CumMin,     "cummin",     Scan, 1, 10 * simple, quiet, .combiner = Kernel::Minimum)
KERNEL(Sort,       "sort",       Sort, 1, 4 * library_call, quiet)  // Stable, with NaN last.
KERNEL(ArgSort,    "argsort",    Sort, 1, 4 * library_call, quiet, .gives = Gives::Position)
// (sorted, values) into the position of each value.
KERNEL(SearchLeft, "search_left", Search, 2, 2 * library_call, quiet, .gives = Gives::Position)
KERNEL(SearchRight, "search_right", Search, 2, 2 * library_call, quiet, .gives = Gives::Position)
KERNEL(Fft,        "fft",        Fourier, 1, library_call, any_flag)  // Complex, and not scaled.
KERNEL(InverseFft, "inverse_fft", Fourier, 1, library_call, any_flag)
// n reals into n / 2 + 1 complex numbers, or those back into the reals.
KERNEL(RealFft,    "real_fft",   Fourier, 1, library_call, any_flag, .gives = Gives::Other)
// Inexact (c, x) into y, where y[i] = x[i] - c[0] y[i - 1] - c[1] y[i - 2] - ... It is -0 just while all x so far are.
KERNEL(Recurrence, "recurrence", Recurrence, 2, 15 * simple, any_flag)
// Int64: the order that comes of swapping each item i in turn with item x[i]. One out of range throws IndexError.
KERNEL(Swaps,      "swaps",      Sort, 1, 10 * simple, quiet, .fails = Fails::OnSomeValues)

// Indexing by k int64 arrays of one shape I, which address the first k axes of an array of shape (n1, ..., nk, R...).
// Negative indices count from the end. One out of range throws IndexError before anything is written.
// Gather takes (source, index...) into (I..., R...). Scatter takes (values of shape (I..., R...), index...) into the
// indexed output, where the last duplicate wins. ScatterAdd adds to what the output holds.
KERNEL(Gather,     "gather",     Indexing, 2, 10 * simple, quiet, .gives = Gives::Other, .fails = Fails::OnSomeValues)
KERNEL(Scatter,    "scatter",    Indexing, 2, 10 * simple, quiet, .gives = Gives::Other, .fails = Fails::OnSomeValues)
KERNEL(ScatterAdd, "scatter_add", Indexing, 2, 10 * simple, any_flag,
       .gives = Gives::Other, .fails = Fails::OnSomeValues)

// The flat positions of the true elements of a one-dimensional bool input. The output's extent is their count.
// An output as long as the input holds them at its start, and ends with their count less one.
KERNEL(Nonzero,    "nonzero",    Nonzero, 1, 10 * simple, quiet, .gives = Gives::Position, .fails = Fails::OnSomeValues)

// These work on the last two axes, of floats or complex numbers; all arrays have one rank and the same other
// extents. Several results are packed into one output. A matrix that is unfit throws LinAlgError.
// (n, n) and (n, r) into (n, r).
KERNEL(Solve,      "solve",      Matrix, 2, library_call, any_flag, .fails = Fails::OnSomeValues)
// The same, reading only the lower triangle.
KERNEL(SolveLower, "solve_lower", Matrix, 2, library_call, any_flag, .fails = Fails::OnSomeValues)
// The lower factor, from the lower triangle.
KERNEL(Cholesky,   "cholesky",   Matrix, 1, library_call, any_flag, .fails = Fails::OnSomeValues)
// Into (1, 1).
KERNEL(Determinant, "determinant", Matrix, 1, library_call, any_flag, .fails = Fails::OnSomeValues)
// Into (1, 2): the sign, and the logarithm of the magnitude.
KERNEL(LogDeterminant, "log_determinant", Matrix, 1, library_call, any_flag, .fails = Fails::OnSomeValues)
// (m, n) into (k, m + n), where k is m or min(m, n): the transpose of Q, then R.
KERNEL(Qr,         "qr",         Matrix, 1, library_call, any_flag, .fails = Fails::OnSomeValues)
// The lower triangle into a row of eigenvalues and, if there is room, n rows more of their vectors.
KERNEL(Eigh,       "eigh",       Matrix, 1, library_call, any_flag, .fails = Fails::OnSomeValues)
// The same for any matrix. The output is complex.
KERNEL(Eig,        "eig",        Matrix, 1, library_call, any_flag, .gives = Gives::Other, .fails = Fails::OnSomeValues)
// (m, n) into a column of the k = min(m, n) singular values, greatest first. If there is room, the output is
// (k, 1 + m + n): those, the transpose of U, and Vh.
KERNEL(Svd,        "svd",        Matrix, 1, library_call, any_flag, .fails = Fails::OnSomeValues)
// (n, n) into its exponential. Or (n, 2n), which holds A and E, into that of A and its derivative along E.
KERNEL(Expm,       "expm",       Matrix, 1, library_call, any_flag)

// (rows, columns, values, dense). The first two are int32 vectors that place the e entries of a sparse matrix. Entries
// in one place add up, and one out of range throws IndexError. The values are (..., e), and `dense` is (..., n, r).
// The product, (..., m, r).
KERNEL(SparseProduct, "sparse_product", Sparse, 4, 5 * simple, any_flag, .fails = Fails::OnSomeValues)
// Inexact: the StrongSum of its terms, each gated by its factor from `dense`.
KERNEL(StrongSparseProduct, "strong_sparse_product", Sparse, 4, 5 * simple, any_flag, .fails = Fails::OnSomeValues)
// Float64: the solution, (..., n, r). A matrix that is singular to working precision throws LinAlgError.
KERNEL(SparseSolve, "sparse_solve", Sparse, 4, 4 * library_call, any_flag, .fails = Fails::OnSomeValues)

// A loop of the host's (`cpu/borrowed.h`), which no saved program may hold. The first input is the loop's number, as an
// int64 that repeats along the outer axes. The loop's inputs follow, and they and the output begin with those axes.
KERNEL(Borrowed,   "borrowed",   Borrowed, 1, 8 * library_call, any_flag,
       .gives = Gives::Other, .fails = Fails::OnSomeValues)
