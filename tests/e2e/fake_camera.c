/* A V4L2 camera for LD_PRELOAD, so that OpenCV's real capture code can be tested with no hardware.

   FAKE_CAMERA names a directory whose files the test sets and reads:
     state      "on", "busy", "unplugged" or "stalled"
     frame.jpg  the image that the camera delivers
     empty      if present, it is removed and one buffer is delivered with no data
     request    written here: the requested format, size and frame rate
     rejected   written here: the camera has returned EBUSY */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <linux/videodev2.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#define DEVICE "/dev/video63"
#define BUFFER_BYTES (1 << 20)

static int camera_descriptor = -1;
static unsigned fps = 30;
static struct v4l2_pix_format format = {.width = 640, .height = 480, .pixelformat = V4L2_PIX_FMT_YUYV};

static const char *get_control_path(const char *name) {
    static __thread char path[4096];
    snprintf(path, sizeof path, "%s/%s", getenv("FAKE_CAMERA"), name);
    return path;
}

static FILE *open_control_file(const char *name, const char *mode) {
    return fopen(get_control_path(name), mode);
}

static int has_state(const char *expected) {
    char state[16] = "";
    FILE *file = open_control_file("state", "r");
    fgets(state, sizeof state, file);
    fclose(file);
    return !strcmp(state, expected);
}

static int return_error(int error_code) {
    errno = error_code;
    return -1;
}

static int open_path(const char *function, const char *path, int flags, int mode) {
    if (strcmp(path, DEVICE)) return ((int (*)(const char *, int, ...))dlsym(RTLD_NEXT, function))(path, flags, mode);
    if (has_state("unplugged")) return return_error(ENOENT);
    camera_descriptor = memfd_create("camera", 0);
    ftruncate(camera_descriptor, 16 * BUFFER_BYTES);
    return camera_descriptor;
}

#define OPEN(function) \
    int function(const char *path, int flags, ...) { \
        va_list arguments; \
        va_start(arguments, flags); \
        return open_path(#function, path, flags, va_arg(arguments, int)); \
    }
OPEN(open)
OPEN(open64)

static int dequeue_buffer(struct v4l2_buffer *buffer) {
    static char jpeg[BUFFER_BYTES];
    while (has_state("stalled")) usleep(10000);
    usleep(1000000 / fps);
    FILE *file = open_control_file("frame.jpg", "rb");
    buffer->bytesused = fread(jpeg, 1, sizeof jpeg, file);
    fclose(file);
    if (!unlink(get_control_path("empty"))) buffer->bytesused = 0;
    buffer->index = 0;
    buffer->length = BUFFER_BYTES;
    pwrite(camera_descriptor, jpeg, buffer->bytesused, 0);
    return 0;
}

int ioctl(int descriptor, unsigned long request, ...) {
    va_list arguments;
    va_start(arguments, request);
    void *argument = va_arg(arguments, void *);
    if (descriptor != camera_descriptor || _IOC_TYPE(request) != 'V')
        return ((int (*)(int, unsigned long, ...))dlsym(RTLD_NEXT, "ioctl"))(descriptor, request, argument);
    if (has_state("unplugged")) return return_error(ENODEV);
    struct v4l2_buffer *buffer = argument;
    struct v4l2_format *requested_format = argument;
    struct v4l2_fract *interval = &((struct v4l2_streamparm *)argument)->parm.capture.timeperframe;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_S_FMT:
        if (has_state("busy")) {
            fclose(open_control_file("rejected", "w"));
            return return_error(EBUSY);
        }
        if (requested_format->fmt.pix.pixelformat != V4L2_PIX_FMT_MJPEG) requested_format->fmt.pix.pixelformat = V4L2_PIX_FMT_YUYV;
        format = requested_format->fmt.pix; /* fall through */
    case VIDIOC_G_FMT:
        requested_format->fmt.pix = format;
        return 0;
    case VIDIOC_S_PARM:
        fps = interval->denominator / interval->numerator; /* fall through */
    case VIDIOC_G_PARM:
        *interval = (struct v4l2_fract){1, fps};
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = BUFFER_BYTES;
        buffer->m.offset = buffer->index * BUFFER_BYTES;
        return 0;
    case VIDIOC_STREAMON: {
        FILE *file = open_control_file("request", "w");
        fprintf(file, "%.4s %ux%u %u", (char *)&format.pixelformat, format.width, format.height, fps);
        return fclose(file);
    }
    case VIDIOC_DQBUF:
        return dequeue_buffer(buffer);
    case VIDIOC_REQBUFS:
    case VIDIOC_QBUF:
    case VIDIOC_STREAMOFF:
        return 0;
    }
    return return_error(EINVAL);
}
