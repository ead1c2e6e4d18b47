// Written by scripts/fit-functions, for elementary.hpp. A polynomial starts with its lowest power.
// clang-format off
namespace op::elementary {

// pi / 2, as a sum.
constexpr double kHalfPi = 0x1.921fb54442d18p+0;
constexpr double kHalfPiLow = 0x1.1a62633145c07p-54;
constexpr double kHalfPiLowest = -0x1.f1976b7ed8fbcp-110;

// log 2. The first part has 42 bits, so its product with an exponent is exact.
constexpr double kLn2 = 0x1.62e42fefa3800p-1;
constexpr double kLn2Low = 0x1.ef35793c76730p-45;

// 1 / 12.
constexpr double kTwelfth = 0x1.5555555555555p-4;
constexpr double kTwelfthLow = 0x1.5555555555555p-58;

// 1 / log 2.
constexpr double kLog2OfE = 0x1.71547652b82fep+0;
constexpr double kLog2OfELow = 0x1.777d0ffda0d24p-56;

// 1 / log 10.
constexpr double kLog10OfE = 0x1.bcb7b1526e50ep-2;
constexpr double kLog10OfELow = 0x1.95355baaafad3p-57;

// The bits of 2 / pi. The first word is its whole part.
constexpr unsigned long long kTwoOverPiBits[] = {
    0x0000000000000000, 0xa2f9836e4e441529, 0xfc2757d1f534ddc0, 0xdb6295993c439041, 0xfe5163abdebbc561,
    0xb7246e3a424dd2e0, 0x06492eea09d1921c, 0xfe1deb1cb129a73e, 0xe88235f52ebb4484, 0xe99c7026b45f7e41,
    0x3991d639835339f4, 0x9c845f8bbdf9283b, 0x1ff897ffde05980f, 0xef2f118b5a0a6d1f, 0x6d367ecf27cb09b7,
    0x4f463f669e5fea2d, 0x7527bac7ebe5f17b, 0x3d0739f78a5292ea, 0x6bfb5fb11f8d5d08, 0x56033046fc7b6bab};

// (sin r - r) / r^3 in powers of r^2, up to 0.64. It adds a relative error of 2^-57.5.
constexpr double kSine[] = {
    -0x1.5555555555545p-3, 0x1.111111110f2a8p-7, -0x1.a01a019b58b7cp-13, 0x1.71de34d77c206p-19,
    -0x1.ae5de88455dc8p-26, 0x1.5d6e73faa3a06p-33};

// (cos r - 1 + r^2 / 2) / r^4 in powers of r^2, up to 0.64. It adds a relative error of 2^-63.7.
constexpr double kCosine[] = {
    0x1.5555555555549p-5, -0x1.6c16c16c14baap-10, 0x1.a01a019c1df39p-16, -0x1.27e4f79db4afbp-22,
    0x1.1ee9a1707f3acp-29, -0x1.8f87a3aab2746p-37};

// (sinh r - r) / r^3 in powers of r^2, up to 0.1201. It adds a relative error of 2^-61.7.
constexpr double kSinh[] = {
    0x1.5555555555559p-3, 0x1.111111110f650p-7, 0x1.a01a01b00604ap-13, 0x1.71ddf808fc868p-19,
    0x1.af5f3664b4400p-26};

// (cosh r - 1) / r^2 in powers of r^2, up to 0.1201. It adds a relative error of 2^-58.0.
constexpr double kCosh[] = {
    0x1.000000000000cp-1, 0x1.555555554fe07p-5, 0x1.6c16c186069e7p-10, 0x1.a01995bc7e321p-16,
    0x1.28b0f4a3f5455p-22};

// (2 atanh(u / 2) - u) / u^3 in powers of u^2, up to 0.1178. It adds a relative error of 2^-59.4.
constexpr double kLog[] = {
    0x1.5555555555594p-4, 0x1.999999997f704p-7, 0x1.2492494240384p-9, 0x1.c71c51d110e79p-12,
    0x1.7466495bb3f12p-14, 0x1.39a0c13b0a576p-16, 0x1.2f0e9f9a4661ep-18};

// (2 atanh(u / 2) - u - u^3 / 12) / u^5 in powers of u^2, up to 0.1178. It adds a relative error of 2^-73.2.
constexpr double kLongLog[] = {
    0x1.9999999999995p-7, 0x1.2492492493150p-9, 0x1.c71c71c5643f4p-12, 0x1.745d183df299ap-14,
    0x1.3b135ffcec51ep-16, 0x1.1121132e69badp-18, 0x1.de2606d2d7fa5p-21, 0x1.eb77276c70aefp-23};

// (atan t - t) / t^3 in powers of t^2, up to 0.25. It adds a relative error of 2^-61.8.
constexpr double kArctangent[] = {
    -0x1.5555555555551p-2, 0x1.9999999998f3cp-3, -0x1.249249244b8e9p-3, 0x1.c71c71a867d41p-4,
    -0x1.745d134ffdc95p-4, 0x1.3b135ca9d2b7dp-4, -0x1.110c44c1017c5p-4, 0x1.e18034692367fp-5,
    -0x1.ac64d4d4bea2fp-5, 0x1.77cabeddc1cedp-5, -0x1.2fab150dfefdbp-5, 0x1.8274c05e3bb66p-6,
    -0x1.10cbb544d2e9fp-7};

// erf(x) / x - 1 in powers of x^2, up to 1. It adds a relative error of 2^-56.0.
constexpr double kNearErf[] = {
    0x1.06eba8214db68p-3, -0x1.812746b0379b1p-2, 0x1.ce2f21a04082ep-4, -0x1.b82ce311eba5fp-6,
    0x1.565bccf79918cp-8, -0x1.c02db00a4932ep-11, 0x1.f9a2b66c1a280p-14, -0x1.f4ca130bd4b37p-17,
    0x1.b97dc7cd14904p-20, -0x1.5bfb9f8386962p-23, 0x1.d6d1129df1c7dp-27, -0x1.aadfed8c5cab7p-31};

// log(1 - erf x) in powers of x - 1, up to 5. It adds a relative error of 2^-56.7.
constexpr double kFarErf[] = {
    -0x1.d97fbf27aa2a1p+0, -0x1.51c9b0006c229p+1, -0x1.afabc11a2a7dbp-1, -0x1.5477f09a317cap-5,
    0x1.48c9d38fe3cfdp-7, -0x1.033f5b60878b0p-9, 0x1.f1b0919d05174p-13, 0x1.b9289eedf1713p-16,
    -0x1.c849e33a9e4f7p-16, 0x1.446ef4bffafbfp-17, -0x1.1dd75f8f6750bp-19, 0x1.b49bd10c6e229p-23,
    0x1.f89f0f0102200p-25, -0x1.21112515a8cc9p-25, 0x1.26f141498b79bp-27, -0x1.6d957a1aad30dp-30,
    0x1.08cae68ccef7dp-33, -0x1.59ceaeece3c01p-38};

// log((x + 1/2) erfc x) + x^2 + 1/2 in powers of (x - 3) / (x + 3), up to 0.807. It adds a relative error of 2^-58.5.
constexpr double kErfc[] = {
    0x1.096b9218b0606p-5, -0x1.bb561cafe09d1p-4, -0x1.66f0eba039d84p-5, 0x1.953de4ed2beebp-4,
    -0x1.5cf09441b2ca8p-4, 0x1.9298060b20620p-5, -0x1.6c095162480f6p-6, 0x1.605145c28a44ap-7,
    -0x1.ee513f3942ffbp-8, 0x1.7df8d4cee3b70p-8, -0x1.f65267dd9eeacp-9, 0x1.2365a44af5fc2p-9,
    -0x1.655933496eea0p-10, 0x1.f1ebbff37ca57p-11, -0x1.5d7fd5afb3c09p-11, 0x1.cbe67412d6c76p-12,
    -0x1.29022b29b17e7p-12, 0x1.8fc5ef2fda83fp-13, -0x1.10c7905e082aep-13, 0x1.648648ae54502p-14,
    -0x1.f2e09e5e4507ep-15, 0x1.a7b3917cc9c4ep-15, -0x1.0a401731c9707p-15, 0x1.4069c6e160af5p-20,
    -0x1.1f9d2c3715a45p-20, 0x1.edeb27dc684bdp-16, -0x1.ad10983b69181p-16, -0x1.30b75b171c25ep-17,
    0x1.03a3a9fc37987p-16, 0x1.149827eb2a93ap-18, -0x1.4b7f97d597cd7p-17, 0x1.a2fbe01fc828cp-19};

}  // namespace op::elementary
// clang-format on
