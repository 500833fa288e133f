import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.reader.SharedTensor;

/**
 * A Java job for test_any_length.py. For each FIELD of the first batch of STREAM, it prints a line
 * with the shape and the values of each tensor.
 */
void main(String[] arguments) {
  String[] fields = Arrays.copyOfRange(arguments, 1, arguments.length);
  try (BatchReader reader = BatchReader.from(arguments[0]).batchSize(4).fields(fields).open();
      SharedBatch batch = reader.iterator().next()) {
    for (String field : fields) {
      List<?> tensors = batch.get(field) instanceof List<?> list ? list : List.of(batch.get(field));
      IO.println(
          tensors.stream()
              .map(SharedTensor.class::cast)
              .map(each -> Arrays.deepToString(new Object[] {each.shape(), each.toFloatArray()}))
              .toList());
    }
  }
}
