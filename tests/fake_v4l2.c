/* Preloaded, this stands in for a Video4Linux driver, under FFmpeg's real demuxer.
   /dev/video-fake shows the 320x240 YUV 4:2:0 picture in the file $FAKE_PICTURE,
   and is plugged in while that file exists. */
#define _GNU_SOURCE
#include <errno.h>
#include <linux/fcntl.h>
#include <linux/videodev2.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

enum { WIDTH = 320, HEIGHT = 240, SIZE = WIDTH * HEIGHT * 3 / 2, SLOT = 1 << 17, BUFFERS = 32 };
static int device = -1, queued[BUFFERS];

int open64(const char *path, int flags, int mode) {
    if (strcmp(path, "/dev/video-fake")) return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
    static char picture[SIZE];
    int file = open64(getenv("FAKE_PICTURE"), O_RDONLY, 0);
    if (file < 0) return -1;
    read(file, picture, SIZE);
    close(file);
    device = memfd_create("camera", 0);
    for (int n = 0; n < BUFFERS; n++) pwrite(device, picture, SIZE, n * SLOT);
    return device;
}

int ioctl(int fd, unsigned long request, void *argument) {
    if (fd != device || _IOC_TYPE(request) != 'V') return syscall(SYS_ioctl, fd, request, argument);
    struct v4l2_buffer *buffer = argument;
    struct timespec now;
    switch ((unsigned)request) {
    case VIDIOC_QUERYCAP:
        ((struct v4l2_capability *)argument)->capabilities = V4L2_CAP_VIDEO_CAPTURE | V4L2_CAP_STREAMING;
        return 0;
    case VIDIOC_G_FMT:
    case VIDIOC_S_FMT:
        ((struct v4l2_format *)argument)->fmt.pix =
            (struct v4l2_pix_format){WIDTH, HEIGHT, V4L2_PIX_FMT_YUV420, V4L2_FIELD_NONE};
        return 0;
    case VIDIOC_G_PARM:
        ((struct v4l2_streamparm *)argument)->parm.capture.timeperframe = (struct v4l2_fract){1, 20};
        return 0;
    case VIDIOC_REQBUFS:
        ((struct v4l2_requestbuffers *)argument)->count = BUFFERS;
        return 0;
    case VIDIOC_QUERYBUF:
        buffer->length = SLOT;
        buffer->m.offset = buffer->index * SLOT;
        return 0;
    case VIDIOC_QBUF:
        queued[buffer->index] = 1;
        return 0;
    case VIDIOC_DQBUF:
        usleep(50000);
        if (access(getenv("FAKE_PICTURE"), F_OK)) return errno = ENODEV, -1;
        for (buffer->index = 0; !queued[buffer->index];) buffer->index++;
        queued[buffer->index] = 0;
        clock_gettime(CLOCK_MONOTONIC, &now);
        buffer->timestamp = (struct timeval){now.tv_sec, now.tv_nsec / 1000};
        buffer->bytesused = SIZE;
        return 0;
    case VIDIOC_G_STD:
        return errno = ENODATA, -1;
    default:
        return 0;
    }
}
