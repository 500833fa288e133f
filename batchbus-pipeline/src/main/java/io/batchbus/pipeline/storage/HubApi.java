package io.batchbus.pipeline.storage;

import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonProcessingException;
import com.fasterxml.jackson.core.JsonToken;
import io.batchbus.BatchbusException;
import io.batchbus.text.Printable;
import java.io.EOFException;
import java.io.IOException;
import java.io.InputStream;
import java.net.URI;
import java.nio.file.NoSuchFileException;
import java.time.Duration;
import java.util.ArrayList;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** The requests to the Hugging Face Hub, and what its refusals mean. Each is one attempt. */
final class HubApi {
  private static final Pattern NEXT_PAGE =
      Pattern.compile("(?i)<[^>?]*\\??([^>]*)>[^<]*\\brel=\"?next");
  private static final JsonFactory JSON = new JsonFactory();
  private static final int MAX_ANSWER_BYTES = 1 << 26;
  private static final String LOG_IN = "set HF_TOKEN, or run: hf auth login";

  /**
   * A file of a commit.
   *
   * @param oid git's hash of it, which changes only with its content
   * @param isLarge whether it is kept outside git, on another host
   */
  record Entry(String path, long size, String oid, boolean isLarge) {}

  /** A part of a listing, and the query for the next part. */
  record Page(List<Entry> files, Optional<String> next) {}

  private final URI endpoint;
  private final Duration timeout;

  HubApi(Duration timeout) {
    this.timeout = timeout;
    if (HubLogin.isOn("HF_HUB_OFFLINE")) {
      throw new BatchbusException("hf:// needs the Hub, and HF_HUB_OFFLINE is set. Unset it");
    }
    String url = Endpoints.hub();
    try {
      if (!url.matches("(?i)https?://[^?#]+")) {
        throw new NoSuchFileException(url);
      }
      endpoint = HttpCall.addressOf(url);
    } catch (NoSuchFileException e) {
      throw new BatchbusException("HF_ENDPOINT is not a web address. Mend it, or unset it", e);
    }
  }

  /** Returns the commit that a revision stands for now. */
  String commitOf(HubPath.Revision revision) throws IOException {
    String path =
        "/api/datasets/%s/revision/%s?expand=sha"
            .formatted(revision.dataset(), HubPath.escape(revision.name()));
    List<Map<String, String>> answer = objectsOf(get(revision, address(path)));
    String commit = answer.isEmpty() ? "" : answer.getFirst().getOrDefault("sha", "");
    if (!commit.matches("\\p{XDigit}{40,64}")) {
      throw notTheHub();
    }
    return commit;
  }

  /** Takes only the query of the link to the next page: a mirror may link to the Hub itself. */
  Page list(HubPath.Revision commit, String folder, String query) throws IOException {
    String path =
        "/api/datasets/%s/tree/%s%s?%s"
            .formatted(
                commit.dataset(),
                commit.name(),
                folder.isEmpty() ? "" : "/" + HubPath.escape(folder),
                query);
    HttpCall call = get(commit, address(path));
    List<Entry> files = new ArrayList<>();
    for (Map<String, String> each : objectsOf(call)) {
      if ("file".equals(each.get("type"))) {
        String name = each.get("path");
        String size = each.getOrDefault("size", "");
        String oid = each.get("oid");
        if (name == null || oid == null || !size.matches("\\d{1,18}")) {
          throw notTheHub();
        }
        files.add(new Entry(name, Long.parseLong(size), oid, each.containsKey("lfs")));
      }
    }
    Matcher next = NEXT_PAGE.matcher(call.listHeader("Link"));
    Optional<String> nextQuery = next.find() ? Optional.of(next.group(1)) : Optional.empty();
    if (nextQuery.filter(own -> own.isEmpty() || own.equals(query)).isPresent()) {
      throw notTheHub();
    }
    return new Page(files, nextQuery);
  }

  /** Returns a file's address on the Hub. Each request to it counts against the rate limit. */
  URI addressOf(HubPath.Revision commit, String path) throws IOException {
    return address(
        "/datasets/%s/resolve/%s/%s"
            .formatted(commit.dataset(), commit.name(), HubPath.escape(path).replace("%2F", "/")));
  }

  /** Returns where the Hub sends those who ask for that address. It holds for any range. */
  URI resolve(HubPath.Revision commit, URI address) throws IOException {
    HttpCall call = HttpCall.send(request("HEAD", Map.of()), address, this::isHub);
    if (call.isRedirect()) {
      return call.target();
    }
    checked(commit, call).discard();
    return call.address;
  }

  /** Returns the answer whatever its status. */
  HttpCall download(URI address, long from, long to) throws IOException {
    return HttpCall.send(request("GET", HttpCall.range(from, to)), address);
  }

  private HttpCall get(HubPath.Revision revision, URI address) throws IOException {
    return checked(revision, download(address, 0, -1));
  }

  private URI address(String path) throws NoSuchFileException {
    return HttpCall.addressOf(endpoint + path);
  }

  private HttpCall.Request request(String method, Map<String, String> headers) {
    return new HttpCall.Request(
        method,
        address -> {
          Map<String, String> all = new HashMap<>(headers);
          if (isHub(address)) {
            HubLogin.token().ifPresent(token -> all.put("Authorization", "Bearer " + token));
          }
          return all;
        },
        timeout);
  }

  private boolean isHub(URI address) {
    return address.getScheme().equalsIgnoreCase(endpoint.getScheme())
        && address.getHost().equalsIgnoreCase(endpoint.getHost())
        && address.getPort() == endpoint.getPort();
  }

  /** Returns the call if it has content, and otherwise throws what its status means. */
  HttpCall checked(HubPath.Revision revision, HttpCall call) throws IOException {
    if (call.hasContent()) {
      return call;
    }
    call.discard();
    boolean isFromHub = isHub(call.address);
    String why = (isFromHub ? "the Hub" : call.address.getHost()) + " answers " + call.status;
    if (call.isTransient()) {
      boolean isLimited = isFromHub && call.status == 429 && HubLogin.token().isEmpty();
      throw Throttled.orTransient(
          why + (isLimited ? ". Its rate limits are higher with HF_TOKEN" : ""), call::header);
    }
    if (call.header("X-Error-Code").equals(Optional.of("EntryNotFound"))) {
      throw new NoSuchFileException(call.address.getPath(), null, why);
    }
    throw new BatchbusException(
        Printable.of(
            isFromHub
                ? refusal(revision, call)
                : "%s for a file of %s, though the Hub sends its readers there. Check your proxy and firewall"
                    .formatted(why, revision.dataset())));
  }

  private String refusal(HubPath.Revision revision, HttpCall call) {
    String dataset = revision.dataset();
    String page = Blob.shown(endpoint + "/datasets/" + dataset);
    Optional<String> token = HubLogin.token();
    String said = call.header("X-Error-Message").orElse("no reason is given");
    String code = call.header("X-Error-Code").orElse("");
    if (code.equals("RevisionNotFound")) {
      return "the dataset %s has no revision \"%s\". Check what follows the @, and write a slash in it as %%2F"
          .formatted(dataset, revision.name());
    }
    if (code.equals("GatedRepo")) {
      return "the dataset %s is gated. Accept its terms at %s, and %s"
          .formatted(
              dataset, page, token.isPresent() ? "use a token of that account" : "then " + LOG_IN);
    }
    if (call.status == 401 && token.isPresent() && !code.equals("RepoNotFound")) {
      return "the Hub does not accept your token. Make a new one, and then " + LOG_IN;
    }
    if (call.status == 401 || code.equals("RepoNotFound")) {
      return "the dataset %s does not exist, or is private. Check the name, and %s"
          .formatted(dataset, token.isPresent() ? "that your token may read it" : LOG_IN);
    }
    return "the Hub answers %d for the dataset %s (%s). Check %s, and what your token may read"
        .formatted(
            call.status,
            dataset,
            token.map(secret -> said.replace(secret, "...")).orElse(said),
            page);
  }

  /** Reads an object, or a list of them. A nested value is kept only as its opening bracket. */
  private List<Map<String, String>> objectsOf(HttpCall call) throws IOException {
    byte[] text;
    try (InputStream body = new MinimumRate(call.content(), timeout)) {
      text = body.readNBytes(MAX_ANSWER_BYTES);
    }
    if (text.length < Math.clamp(call.length(), 1, MAX_ANSWER_BYTES)) {
      throw new EOFException("the Hub's answer was cut off");
    }
    List<Map<String, String>> objects = new ArrayList<>();
    try (JsonParser parser = JSON.createParser(text)) {
      for (JsonToken token; (token = parser.nextToken()) != null; ) {
        if (token == JsonToken.START_OBJECT) {
          objects.add(fieldsOf(parser));
        }
      }
    } catch (JsonProcessingException e) {
      throw notTheHub();
    }
    return objects;
  }

  private static Map<String, String> fieldsOf(JsonParser parser) throws IOException {
    Map<String, String> fields = new HashMap<>();
    for (String name; (name = parser.nextFieldName()) != null; parser.skipChildren()) {
      if (parser.nextToken() != JsonToken.VALUE_NULL) {
        fields.put(name, parser.getText());
      }
    }
    return fields;
  }

  private BatchbusException notTheHub() {
    return new BatchbusException(
        "%s does not answer as the Hub does. Check HF_ENDPOINT and your proxy"
            .formatted(Printable.of(Blob.shown(endpoint.toString()))));
  }
}
