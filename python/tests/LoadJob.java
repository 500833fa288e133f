import io.batchbus.reader.BatchReader;
import io.batchbus.reader.SharedBatch;
import io.batchbus.serve.BatchServer;
import io.batchbus.serve.Recipe;

/**
 * A Java job for test_load_java.py. It loads SOURCE with the recipe FILE and prints its server's
 * pid. For each number on its input, it reads up to that many batches and prints their samples.
 */
void main(String[] arguments) {
  BatchServer.Builder stream =
      BatchServer.of(arguments[0]).recipe(Recipe.read(Path.of(arguments[1]))).shuffle(true);
  BatchReader reader = stream.load().batchSize(10).open();
  IO.println(reader.stats().pid());
  Iterator<SharedBatch> epoch = reader.iterator();
  for (String line; (line = IO.readln()) != null; ) {
    List<Long> samples = new ArrayList<>();
    for (int left = Integer.parseInt(line); left > 0 && epoch.hasNext(); left--) {
      try (SharedBatch batch = epoch.next()) {
        LongStream.of(batch.tensor("index").toLongArray()).forEach(samples::add);
      }
    }
    IO.println(samples);
  }
}
