package io.batchbus.pipeline.spec;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonGenerator;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadConstraints;
import com.fasterxml.jackson.core.json.JsonReadFeature;
import com.fasterxml.jackson.core.json.JsonWriteFeature;
import io.batchbus.pipeline.storage.Endpoints;
import io.batchbus.pipeline.storage.Locations;
import io.batchbus.text.Printable;
import java.io.ByteArrayOutputStream;
import java.io.IOException;
import java.io.InputStream;
import java.io.UncheckedIOException;
import java.nio.file.Path;
import java.util.EnumMap;
import java.util.Map;

/**
 * A spec as it travels: one flat JSON object, of the {@code source} and the options that were
 * given. A value is a text as it would be typed, a number or a boolean.
 */
public final class SpecJson {
  static final int MAX_DEPTH = 24;
  static final JsonFactory JSON =
      JsonFactory.builder()
          .enable(JsonReadFeature.ALLOW_NON_NUMERIC_NUMBERS)
          .disable(JsonWriteFeature.WRITE_NAN_AS_STRINGS)
          .streamReadConstraints(
              StreamReadConstraints.builder()
                  .maxStringLength(Integer.MAX_VALUE)
                  .maxNestingDepth(MAX_DEPTH + 1)
                  .build())
          .build();

  private static final String SOURCE = "source";

  private SpecJson() {}

  /** Reads one object, and neither waits for the end of the input nor closes it. */
  public static StreamSpec read(InputStream input) {
    Map<Option, String> given = new EnumMap<>(Option.class);
    String source = "";
    try (JsonParser parser =
        JSON.createParser(input).disable(JsonParser.Feature.AUTO_CLOSE_SOURCE)) {
      require(parser.nextToken() == JsonToken.START_OBJECT, "is no JSON object");
      for (String key; (key = parser.nextFieldName()) != null; ) {
        require(parser.nextToken().isScalarValue(), "has no plain value for " + key);
        if (key.equals(SOURCE)) {
          source = parser.getText();
        } else {
          require(Option.withKey(key).isPresent(), "has the unknown option " + key);
          given.put(Option.withKey(key).orElseThrow(), parser.getText());
        }
      }
    } catch (IOException _) {
      throw malformed("is not whole JSON"); // Jackson's own message may quote a signed URL.
    }
    return StreamSpec.of(source, given, new OptionErrors());
  }

  /** Writes it so that it means the same in another working folder. */
  public static byte[] write(StreamSpec spec) {
    ByteArrayOutputStream bytes = new ByteArrayOutputStream();
    try (JsonGenerator json = JSON.createGenerator(bytes)) {
      json.writeStartObject();
      json.writeStringField(SOURCE, Locations.absolute(spec.source()));
      json.writeStringField(Option.ENDPOINTS.key(), Endpoints.ofThisProcess());
      for (Map.Entry<Option, String> entry : spec.options().given().entrySet()) {
        Option option = entry.getKey();
        boolean isFile =
            option.type instanceof OptionType.File
                || (option == Option.RECIPE && !spec.recipe().isBuiltIn());
        String text =
            isFile ? Path.of(entry.getValue()).toAbsolutePath().toString() : entry.getValue();
        json.writeStringField(
            option.key(), option == Option.BASE ? Locations.absolute(text) : text);
      }
      json.writeEndObject();
    } catch (IOException e) {
      throw new UncheckedIOException(e);
    }
    return bytes.toByteArray();
  }

  private static void require(boolean condition, String otherwise) {
    if (!condition) {
      throw malformed(otherwise);
    }
  }

  static OptionException malformed(String how) {
    return new OptionException(
        "the stream's spec %s. Use one release of Batchbus for both sides"
            .formatted(Printable.of(how)));
  }
}
