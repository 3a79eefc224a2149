#include "trainer/data/formats/columnar/batch_source.h"

#include <arrow/buffer.h>
#include <arrow/io/file.h>
#include <arrow/ipc/reader.h>
#include <parquet/arrow/reader.h>
#include <parquet/arrow/schema.h>
#include <parquet/file_reader.h>
#include <parquet/metadata.h>

#include <algorithm>

namespace shoal::data {
namespace {

using ArrowFile = std::shared_ptr<arrow::io::RandomAccessFile>;

void add_leaves(const parquet::arrow::SchemaField& field, std::vector<int>& leaves) {
  if (field.is_leaf()) leaves.push_back(field.column_index);
  for (const parquet::arrow::SchemaField& child : field.children) add_leaves(child, leaves);
}

// Holds a page of each column at a time, however large the row groups are.
class ParquetSource final : public BatchSource {
 public:
  explicit ParquetSource(const ArrowFile& file) {
    parquet::ReaderProperties pages(arrow::system_memory_pool());
    pages.enable_buffered_stream();
    pages.set_page_checksum_verification(true);
    parquet::ArrowReaderProperties batches(/*use_threads=*/false);
    batches.set_pre_buffer(false);
    batches.set_arrow_extensions_enabled(true);
    parquet::arrow::FileReaderBuilder builder;
    require_ok(builder.Open(file, pages));
    file_ =
        required(builder.memory_pool(arrow::system_memory_pool())->properties(batches)->Build());
    require_ok(file_->GetSchema(&schema_));
  }

  const arrow::Schema& schema() const override { return *schema_; }

  void select(const std::vector<int>& fields) override {
    for (const int field : fields) add_leaves(file_->manifest().schema_fields.at(field), leaves_);
  }

  // A reader for each row group, as Arrow cannot join lists whose dictionaries differ.
  std::shared_ptr<arrow::RecordBatch> next() override {
    while (true) {
      if (group_) {
        if (auto batch = required(group_->Next())) return batch;
      }
      if (next_group_ == file_->num_row_groups()) return nullptr;
      file_->set_batch_size(batch_rows_of(next_group_));
      group_ = required(file_->GetRecordBatchReader({next_group_}, leaves_));
      ++next_group_;
    }
  }

 private:
  // Fewer where rows are wide, such as images.
  int64_t batch_rows_of(int group_index) const {
    constexpr double kBatchBytes = 16 << 20;
    const auto group = file_->parquet_reader()->metadata()->RowGroup(group_index);
    double bytes = 1;
    for (const int leaf : leaves_) {
      const auto column = group->ColumnChunk(leaf);
      bytes += std::max(static_cast<double>(column->total_uncompressed_size()),
                        static_cast<double>(column->num_values()) * sizeof(double));
    }
    const double rows = kBatchBytes / std::max(bytes, 1.0) * static_cast<double>(group->num_rows());
    return static_cast<int64_t>(std::clamp(rows, 1.0, 4096.0));
  }

  std::unique_ptr<parquet::arrow::FileReader> file_;
  std::shared_ptr<arrow::Schema> schema_;
  std::vector<int> leaves_;
  std::unique_ptr<arrow::RecordBatchReader> group_;
  int next_group_ = 0;
};

// Holds one record batch at a time.
class IpcSource final : public BatchSource {
 public:
  IpcSource(ArrowFile file, bool is_stream) : file_(std::move(file)), is_stream_(is_stream) {
    open({});
    schema_ = is_stream_ ? stream_->schema() : batches_->schema();
  }

  const arrow::Schema& schema() const override { return *schema_; }
  void select(const std::vector<int>& fields) override { open(fields); }

  std::shared_ptr<arrow::RecordBatch> next() override {
    std::shared_ptr<arrow::RecordBatch> batch;
    if (is_stream_) {
      batch = required(stream_->Next());
    } else if (next_batch_ < batches_->num_record_batches()) {
      batch = required(batches_->ReadRecordBatch(next_batch_));
      ++next_batch_;
    }
    // The reader takes the file's offsets on trust.
    if (batch) require_ok(batch->ValidateFull());
    return batch;
  }

 private:
  void open(const std::vector<int>& fields) {
    auto options = arrow::ipc::IpcReadOptions::Defaults();
    options.memory_pool = arrow::system_memory_pool();
    options.use_threads = false;
    options.included_fields = fields;
    if (is_stream_) {
      require_ok(file_->Seek(0));
      stream_ = required(arrow::ipc::RecordBatchStreamReader::Open(file_, options));
    } else {
      batches_ = required(arrow::ipc::RecordBatchFileReader::Open(file_, options));
    }
  }

  ArrowFile file_;
  bool is_stream_;
  std::shared_ptr<arrow::Schema> schema_;
  std::shared_ptr<arrow::RecordBatchReader> stream_;
  std::shared_ptr<arrow::ipc::RecordBatchFileReader> batches_;
  int next_batch_ = 0;
};

}  // namespace

std::unique_ptr<BatchSource> open_batches(const Path& path) {
  // Arrow's default allocator would hold on to memory of its own.
  const ArrowFile file =
      required(arrow::io::ReadableFile::Open(path.string(), arrow::system_memory_pool()));
  const std::string start = required(file->ReadAt(0, 8))->ToString();
  if (start.starts_with("PAR")) return std::make_unique<ParquetSource>(file);
  if (start.starts_with("ARROW1")) return std::make_unique<IpcSource>(file, false);
  if (start.starts_with("\xff\xff\xff\xff")) return std::make_unique<IpcSource>(file, true);
  if (start.starts_with("FEA1")) throw InputError("it is Feather version 1; save it as version 2");
  throw InputError("it does not start as either does");
}

}  // namespace shoal::data
