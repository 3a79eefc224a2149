#include "common/npz/npz.h"

#include <cmath>
#include <numeric>

#include "common/npz/archive.h"
#include "tests/common/npz/fixture.h"
#include "tests/support/matchers.h"

namespace shoal::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::IsNan;

TEST(Npz, ReadsEveryFormThatNumPySaves) {
  std::vector<double> expected(24);
  std::iota(expected.begin(), expected.end(), 0);
  for (const char* file : {"forms.npz", "forms_deflated.npz"}) {
    const NamedTensors arrays = read_npz(numpy_fixture(file));
    for (const char* name : {"plain", "fortran", "big_endian", "half", "all_three"}) {
      EXPECT_EQ(arrays.at(name).shape(), (Shape{2, 3, 4})) << name;
      EXPECT_EQ(arrays.at(name).to_vector<double>(), expected) << name;
    }
    EXPECT_THAT(arrays.at("half_edges").to_vector<float>(),
                ElementsAre(-2.5f, 65504.0f, 0x1p-24f, INFINITY, IsNan()));
    EXPECT_EQ(arrays.at("scalar").shape(), Shape{});
    EXPECT_EQ(arrays.at("scalar").values<int64_t>()[0], -7);
    EXPECT_EQ(arrays.at("empty").shape(), (Shape{0, 3}));
    EXPECT_THAT(arrays.at("flags").to_vector<int>(), ElementsAre(1, 0));
  }
}

TEST(Npz, RefusesOtherElementsByName) {
  const auto reading = [](const char* file) { return [=] { read_npz(numpy_fixture(file)); }; };
  EXPECT_THAT(reading("object.npz"), FailsWith("object.npz", "'things'", "object arrays"));
  EXPECT_THAT(reading("complex.npz"), FailsWith("'waves'", "(complex)"));
  EXPECT_THAT(reading("structured.npz"), FailsWith("'table'", "structured arrays"));
  EXPECT_THAT(reading("rows.npz"), FailsWith("'city'", "text"));
}

TEST(Npz, WritesTheHeaderThatNumPyWrites) {
  const std::string theirs = read_file(numpy_fixture("forms.npz"));
  EXPECT_THAT(theirs, ::testing::HasSubstr(format_array_header(DType::kFloat32, {2, 3, 4})));
  EXPECT_THAT(theirs, ::testing::HasSubstr(format_array_header(DType::kBool, {2})));
  EXPECT_THAT(theirs, ::testing::HasSubstr(format_array_header(DType::kInt64, {})));
}

TEST(Npz, ReadsBackWhatItWrote) {
  const TemporaryFolder folder;
  const NamedTensors written = {{"/layer/0:out", Tensor::of<float>({2, 1}, {1.5f, -2})},
                                {"größe", Tensor::scalar<uint16_t>(9)},
                                {"none", Tensor::zeros(DType::kInt64, {0, 4})}};
  write_npz(folder / "a.npz", written);
  const NamedTensors read = read_npz(folder / "a.npz");
  ASSERT_EQ(read.size(), written.size());
  for (const auto& [name, tensor] : written) {
    EXPECT_EQ(read.at(name).dtype(), tensor.dtype());
    EXPECT_EQ(read.at(name).shape(), tensor.shape());
    EXPECT_EQ(read.at(name).to_vector<double>(), tensor.to_vector<double>());
  }
  write_npz(folder / "b.npz", {});
  EXPECT_TRUE(read_npz(folder / "b.npz").empty());
}

TEST(Npz, GivesTheOffsetOnlyOfRowsThatNeedNoConversion) {
  const NpzArchive archive(numpy_fixture("forms.npz"));
  EXPECT_FALSE(archive.open("fortran").offset());
  EXPECT_FALSE(archive.open("half").offset());
  EXPECT_FALSE(NpzArchive(numpy_fixture("forms_deflated.npz")).open("plain").offset());
  int64_t value = 0;
  File::open(numpy_fixture("forms.npz"))
      .read_at(archive.open("scalar").offset().value(),
               std::as_writable_bytes(std::span(&value, 1)));
  EXPECT_EQ(value, -7);
}

TEST(Npz, RefusesEveryTruncation) {
  const TemporaryFolder folder;
  const std::string whole = read_file(numpy_fixture("forms_deflated.npz"));
  for (size_t size = 0; size < whole.size(); size += 23) {
    const Path path = folder.write("cut.npz", whole.substr(0, size));
    EXPECT_THAT([&] { read_npz(path); }, FailsWith("cut.npz", "truncated")) << size;
  }
}

TEST(Npz, NoticesADamagedValue) {
  const TemporaryFolder folder;
  std::string bytes = read_file(numpy_fixture("forms.npz"));
  bytes[NpzArchive(numpy_fixture("forms.npz")).open("plain").offset().value() + 5] ^= 1;
  const Path path = folder.write("bad.npz", bytes);
  EXPECT_THAT([&] { read_npz(path); }, FailsWith("bad.npz", "'plain'", "damaged"));
}

}  // namespace
}  // namespace shoal::testing
