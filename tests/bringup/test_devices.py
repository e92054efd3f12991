from so101d.bringup import devices


def names(tree, found):
    return [name.removeprefix(f"{tree.root}/dev/") for name in found]


def test_adapters_with_serial_numbers_go_by_id(tree):
    first = tree.add("ttyACM0", "serial/by-id/usb-B", "serial/by-path/usb-0:1")
    tree.add("ttyACM1", "serial/by-id/usb-A", "serial/by-path/usb-0:2")
    tree.add("ttyS0")
    assert names(tree, devices.find_ports()) == ["serial/by-id/usb-B", "serial/by-id/usb-A"]
    assert devices.better_name(str(first)) == devices.find_ports()[0]
    assert devices.better_name(devices.find_ports()[0]) is None


def test_twins_that_share_one_link_go_by_socket(tree):
    for number, socket in enumerate(["1.2", "1.1"]):
        tree.add(f"ttyUSB{number}", "serial/by-id/usb-CH340", f"serial/by-path/usb-0:{socket}")
        for index in (0, 1):
            links = [f"by-id/usb-Cam-video-index{index}"]
            links += [f"by-path/pci-{bus}-0:{socket}-video-index{index}" for bus in ("usb", "usbv2")]
            tree.add(f"video{2 * number + index}", *(f"v4l/{link}" for link in links))
    tree.add("video10", "v4l/by-path/platform-codec-video-index0")
    assert names(tree, devices.find_ports()) == ["serial/by-path/usb-0:1.2", "serial/by-path/usb-0:1.1"]
    assert names(tree, devices.find_cameras()) == [
        "v4l/by-path/pci-usb-0:1.2-video-index0",
        "v4l/by-path/pci-usb-0:1.1-video-index0",
    ]
    assert devices.better_name(2) == devices.find_cameras()[1]


def test_without_links_the_plain_names_do(tree):
    port, camera = tree.add("ttyACM0"), tree.add("video0")
    assert (devices.find_ports(), devices.find_cameras()) == ([str(port)], [str(camera)])
    assert devices.better_name(str(port)) is None
