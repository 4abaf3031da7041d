// Times any GStreamer encoder from outside, the way the peers are timed: the clip's frames are put in
// device memory, in buffers of the pool that the element proposes, or in ordinary memory, and pushed in
// a loop. Throughput runs up to the last frame's arrival; latency is that of a frame sent alone.
// Given the clip's codestreams, it times a decoder: they go in from ordinary memory, the frames come out
// in device or host memory, and one more pass over the clip is compared with the source.
#include <gst/gst.h>
#include <gst/video/video.h>
#include <algorithm>
#include <atomic>
#include <cmath>
#include <string>
#include <vector>

static std::string memory;
static size_t clip_frames;
static std::vector<GstBuffer*> frames;
static std::atomic<guint64> received{0}, bytes{0};
static guint64 sent;
static gchar* source;  // the raw clip, when a decoder is timed
static std::atomic<bool> checking{false};
static double mean_squared_error;

static double now() { return g_get_monotonic_time() / 1e6; }
static void fail(const char* why) { g_printerr("element_bench: %s\n", why), _Exit(1); }

// Gives the same bytes a new GstMemory, as a source without a pool does.
static void rewrap(GstBuffer* buffer) {
    GstMapInfo map;
    if (gst_buffer_n_memory(buffer) != 1 || !gst_buffer_map(buffer, &map, GST_MAP_READ))
        fail("a frame is not in one piece");
    GstMemory* fresh =
        gst_memory_new_wrapped(GST_MEMORY_FLAG_READONLY, map.data, map.size, 0, map.size, nullptr, nullptr);
    gst_buffer_unmap(buffer, &map), gst_buffer_replace_all_memory(buffer, fresh);  // `frames` keeps the bytes alive
}

static void send(GstPad* element) {
    GstBuffer* buffer = gst_buffer_copy(frames[sent % frames.size()]);  // shares the memory
    if (memory == "pageable" || source) rewrap(buffer);
    GST_BUFFER_PTS(buffer) = gst_util_uint64_scale(sent++, GST_SECOND, 60);
    GST_BUFFER_FLAG_UNSET(buffer, GST_BUFFER_FLAG_DISCONT);
    if (gst_pad_chain(element, buffer) != GST_FLOW_OK) fail("the element refused a frame");
}

static void wait_for_output() {
    for (double start = now(); received < sent; g_thread_yield())
        if (now() - start > 20) fail("the element holds frames back");
}

static void move_frames_to_pool(GstPad* tap) {
    GstCaps* caps = gst_pad_get_current_caps(tap);
    GstQuery* query = gst_query_new_allocation(caps, TRUE);
    GstBufferPool* pool = nullptr;
    GstVideoInfo info;
    guint size;
    if (gst_pad_peer_query(tap, query) && gst_query_get_n_allocation_pools(query))
        gst_query_parse_nth_allocation_pool(query, 0, &pool, &size, nullptr, nullptr);
    if (!pool || !gst_video_info_from_caps(&info, caps)) fail("the element proposes no pool");
    GstStructure* config = gst_buffer_pool_get_config(pool);
    gst_buffer_pool_config_set_params(config, caps, size, 0, 0);
    gst_buffer_pool_set_config(pool, config), gst_buffer_pool_set_active(pool, TRUE);
    for (GstBuffer*& frame : frames) {
        GstBuffer* pooled;
        GstVideoFrame from, to;
        if (gst_buffer_pool_acquire_buffer(pool, &pooled, nullptr) != GST_FLOW_OK ||
            !gst_video_frame_map(&from, &info, frame, GST_MAP_READ) ||
            !gst_video_frame_map(&to, &info, pooled, GST_MAP_WRITE))
            fail("the pool gives no usable buffer");
        gst_video_frame_copy(&to, &from), gst_video_frame_unmap(&from), gst_video_frame_unmap(&to);
        frame = pooled;
    }
}

// Collects the clip, then takes over the streaming thread to replay it.
static GstPadProbeReturn replay(GstPad* tap, GstPadProbeInfo* info, gpointer) {
    frames.push_back(gst_buffer_ref(GST_PAD_PROBE_INFO_BUFFER(info)));
    if (frames.size() < clip_frames) return GST_PAD_PROBE_DROP;
    if (memory == "pinned") move_frames_to_pool(tap);
    GstPad* element = gst_pad_get_peer(tap);
    auto flood = [&](double seconds) {
        guint64 before = sent;
        double start = now();
        do send(element);
        while (now() - start < seconds || sent % clip_frames);
        wait_for_output();
        return (sent - before) / (now() - start);
    };
    send(element), wait_for_output(), flood(0.3);
    double fps = flood(1.5), mean_bytes = double(bytes) / sent;
    std::vector<double> latency;
    for (double begin = now(); latency.size() < 60 && (now() - begin < 1 || sent % clip_frames);) {
        g_usleep(2000);
        double start = now();
        send(element), wait_for_output();
        latency.push_back((now() - start) * 1e3);
    }
    std::sort(latency.begin(), latency.end());
    if (source) flood(0), checking = true, flood(0);
    g_print("memory=%s bytes=%.0f latency_ms=%.2f fps=%.1f", memory.c_str(), mean_bytes, latency[latency.size() / 2],
            fps);
    source ? g_print(" mse=%g\n", mean_squared_error) : g_print("\n");
    return GST_PAD_PROBE_DROP;
}

// Adds a decoded frame's share to the clip's error. Mapping a frame in device memory downloads it.
static void check(GstPad* sink, GstBuffer* buffer) {
    GstVideoInfo info;
    GstVideoFrame frame;
    if (!gst_video_info_from_caps(&info, gst_pad_get_current_caps(sink)) ||
        !gst_video_frame_map(&frame, &info, buffer, GST_MAP_READ))
        fail("a frame cannot be read");
    int step = GST_VIDEO_INFO_COMP_PSTRIDE(&info, 0);
    auto sample = [&](const void* p) { return step == 2 ? *(const guint16*)p : *(const guint8*)p; };
    const gchar* wanted = source + received % clip_frames * info.size;
    for (int c = 0; c < 3; c++)
        for (int y = 0; y < GST_VIDEO_FRAME_COMP_HEIGHT(&frame, c); y++) {
            const guint8* got = GST_VIDEO_FRAME_COMP_DATA(&frame, c) + y * GST_VIDEO_FRAME_COMP_STRIDE(&frame, c);
            for (int x = 0; x < GST_VIDEO_FRAME_COMP_WIDTH(&frame, c); x++, got += step, wanted += step)
                mean_squared_error += std::pow(sample(got) - sample(wanted), 2) / (clip_frames * info.size / step);
        }
    gst_video_frame_unmap(&frame);
}

static GstPadProbeReturn count(GstPad* sink, GstPadProbeInfo* info, gpointer) {
    if (checking) check(sink, GST_PAD_PROBE_INFO_BUFFER(info));
    bytes += gst_buffer_get_size(GST_PAD_PROBE_INFO_BUFFER(info)), received++;
    return GST_PAD_PROBE_OK;
}

int main(int argc, char** argv) {
    gst_init(&argc, &argv);
    if (argc != 8 && argc != 9)
        fail(
            "usage: element_bench CLIP FRAMES WIDTH HEIGHT FORMAT device|pinned|pageable 'ENCODER PROPERTY=VALUE ...'\n"
            "       element_bench CLIP FRAMES WIDTH HEIGHT FORMAT device|host 'DECODER PROPERTY=VALUE ...' "
            "CODESTREAM_PREFIX");
    clip_frames = atoi(argv[2]), memory = argv[6];
    GError* error = nullptr;
    if (argc == 9 && !g_file_get_contents(argv[1], &source, nullptr, &error)) fail(error->message);
    const char* raw = memory == "device" ? "video/x-raw(memory:CUDAMemory)" : "video/x-raw";
    const GstVideoFormatInfo* format = gst_video_format_get_info(gst_video_format_from_string(argv[5]));
    const char* sampling = format->h_sub[1] ? "4:2:0" : format->w_sub[1] ? "4:2:2" : "4:4:4";
    const gchar* chain =
        source ? g_strdup_printf(
                     "multifilesrc location=\"%s%%d.j2c\" num-buffers=%s "
                     "caps=\"image/x-jpc,alignment=frame,width=%s,height=%s,"
                     "framerate=60/1,colorspace=sYUV,sampling=YCbCr-%s\" ! identity name=tap ! %s ! %s,format=%s",
                     argv[8], argv[2], argv[3], argv[4], sampling, argv[7], raw, argv[5])
               : g_strdup_printf(
                     "filesrc location=\"%s\" blocksize=4194304 ! rawvideoparse width=%s height=%s format=%d "
                     "framerate=60/1 ! %s "
                     "identity name=tap ! %s",
                     argv[1], argv[3], argv[4], format->format,
                     memory == "device" ? "cudaupload ! video/x-raw(memory:CUDAMemory) !" : "", argv[7]);
    GstElement* pipeline = gst_parse_launch(
        g_strdup_printf("%s ! fakesink name=sink sync=false async=false enable-last-sample=false", chain), &error);
    if (g_error_matches(error, GST_PARSE_ERROR, GST_PARSE_ERROR_NO_SUCH_ELEMENT) && source)
        return g_printerr("element_bench: %s\n", error->message), 0;
    if (error) fail(error->message);
    auto pad = [&](const char* element, const char* name) {
        return gst_element_get_static_pad(gst_bin_get_by_name(GST_BIN(pipeline), element), name);
    };
    gst_pad_add_probe(pad("tap", "src"), GST_PAD_PROBE_TYPE_BUFFER, replay, nullptr, nullptr);
    gst_pad_add_probe(pad("sink", "sink"), GST_PAD_PROBE_TYPE_BUFFER, count, nullptr, nullptr);
    gst_element_set_state(pipeline, GST_STATE_PLAYING);
    GstMessage* end = gst_bus_timed_pop_filtered(GST_ELEMENT_BUS(pipeline), 120 * GST_SECOND,
                                                 GstMessageType(GST_MESSAGE_EOS | GST_MESSAGE_ERROR));
    if (end && GST_MESSAGE_TYPE(end) == GST_MESSAGE_ERROR)
        gst_message_parse_error(end, &error, nullptr), fail(error->message);
    if (!end || !sent) fail("the clip did not play through");
    gst_element_set_state(pipeline, GST_STATE_NULL);
}
