// Shows what other channels' starts and stops do to running ones in the same process. The first pipeline runs
// throughout. Each of the others is started, left for a second and stopped. For each of those steps this prints the
// longest time that a frame of the first spent in its encoder.
#include <gst/gst.h>
#include <algorithm>

static void fail(const char* why) { g_printerr("neighbours: %s\n", why), _Exit(1); }

static GstElement* start(const char* line) {
    GError* error = nullptr;
    GstElement* pipeline = gst_parse_launch(line, &error);
    if (error) fail(error->message);
    if (gst_element_set_state(pipeline, GST_STATE_PLAYING) == GST_STATE_CHANGE_FAILURE) fail(line);
    return pipeline;
}

// Reads the messages so far, and those of the next `seconds`.
static void report(const char* step, GstElement* pipeline, double seconds) {
    g_usleep(seconds * G_USEC_PER_SEC);
    double longest = 0, time;
    int frames = 0;
    while (GstMessage* message = gst_bus_pop(GST_ELEMENT_BUS(pipeline))) {
        if (GST_MESSAGE_TYPE(message) == GST_MESSAGE_ERROR) fail("a pipeline has failed");
        if (gst_message_has_name(message, "htj2k-frame") &&
            gst_structure_get_double(gst_message_get_structure(message), "total-us", &time))
            longest = std::max(longest, time), frames++;
        gst_message_unref(message);
    }
    g_print("%s: frames=%d longest_ms=%.1f\n", step, frames, longest / 1000);
}

int main(int argc, char** argv) {
    gst_init(&argc, &argv);
    if (argc < 3) fail("usage: neighbours 'RUNNING PIPELINE' 'OTHER PIPELINE'...");
    GstElement* running = start(argv[1]);
    report("settling", running, 2), report("alone", running, 0.5);
    for (int index = 2; index < argc; index++) {
        GstElement* other = start(argv[index]);
        report("beside the start of another", running, 1), report("  the other's own", other, 0);
        gst_element_set_state(other, GST_STATE_NULL), gst_object_unref(other);
        report("beside its stop", running, 0.2);
    }
    gst_element_set_state(running, GST_STATE_NULL);
}
