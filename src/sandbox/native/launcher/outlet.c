#include "sandbox/native/launcher/outlet.h"

#include <linux/filter.h>
#include <net/if.h>
#include <net/route.h>
#include <netinet/ip.h>
#include <string.h>
#include <sys/ioctl.h>

#include "base/memory.h"
#include "guest/wire.h"

#define ALIAS "lo:out"
#define QUEUE_SIZE (8 * 1024 * 1024) /* The kernel lowers it to net.core.rmem_max. */

static const int protocols[RAW_COUNT] = {
    [RAW_TCP] = IPPROTO_TCP, [RAW_UDP] = IPPROTO_UDP, [RAW_ICMP] = IPPROTO_ICMP};

/* Traffic within the sandbox never wakes the guest. */
static struct sock_filter outbound_only[] = {
    BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct iphdr, daddr)),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, WIRE_SANDBOX_ADDRESS, 3, 0),
    BPF_STMT(BPF_ALU | BPF_RSH | BPF_K, IN_CLASSA_NSHIFT),
    BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, IN_LOOPBACKNET, 1, 0),
    BPF_STMT(BPF_RET | BPF_K, IP_MAXPACKET),
    BPF_STMT(BPF_RET | BPF_K, 0),
};

static int open_raw(int protocol)
{
    const struct sock_fprog filter = {.len = COUNT_OF(outbound_only), .filter = outbound_only};
    AUTO_FD int raw = socket(AF_INET, SOCK_RAW | SOCK_CLOEXEC, protocol);

    if (raw < 0 || setsockopt(raw, SOL_SOCKET, SO_ATTACH_FILTER, &filter, sizeof filter) < 0)
        return -1;
    if (setsockopt(raw, SOL_SOCKET, SO_RCVBUF, &(int){QUEUE_SIZE}, sizeof(int)) < 0)
        return -1;
    if (protocol == IPPROTO_TCP && setsockopt(raw, IPPROTO_IP, IP_HDRINCL, &(int){1}, sizeof(int)) < 0)
        return -1;
    return take_fd(&raw);
}

static int set_address(int handle, unsigned long request, uint32_t value)
{
    const struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr.s_addr = htonl(value)};
    struct ifreq interface = {.ifr_name = ALIAS};

    memcpy(&interface.ifr_addr, &address, sizeof address);
    return ioctl(handle, request, &interface);
}

int outlet_open(int raw[RAW_COUNT], struct error *err)
{
    /* Naming the alias makes its address the source of what takes this route. */
    struct rtentry route = {
        .rt_dst.sa_family = AF_INET, .rt_genmask.sa_family = AF_INET, .rt_flags = RTF_UP, .rt_dev = ALIAS};

    for (int i = 0; i < RAW_COUNT; i++) {
        raw[i] = open_raw(protocols[i]);
        if (raw[i] < 0)
            return error_errno(err, "cannot open a raw socket for a sandbox's network");
    }
    if (set_address(raw[0], SIOCSIFADDR, WIRE_SANDBOX_ADDRESS) < 0 ||
        set_address(raw[0], SIOCSIFNETMASK, UINT32_MAX) < 0 || ioctl(raw[0], SIOCADDRT, &route) < 0)
        return error_errno(err, "cannot give a sandbox its address and route");
    return 0;
}
